import type { IntegrationCheck } from './common.ts';

export const checkLoadBalancers: IntegrationCheck = () => Promise.resolve([]);
