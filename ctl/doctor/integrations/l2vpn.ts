import type { IntegrationCheck } from './common.ts';

export const checkL2vpn: IntegrationCheck = () => Promise.resolve([]);
