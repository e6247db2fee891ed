import type { IntegrationCheck } from './common.ts';

export const checkOpenStack: IntegrationCheck = () => Promise.resolve([]);
