import type { IntegrationCheck } from './common.ts';

export const checkRemoteEndpoints: IntegrationCheck = () => Promise.resolve([]);
