import type { IntegrationCheck } from './common.ts';

export const checkNetBox: IntegrationCheck = () => Promise.resolve([]);
