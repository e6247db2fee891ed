import type { IntegrationCheck } from './common.ts';

export const checkServices: IntegrationCheck = () => Promise.resolve([]);
