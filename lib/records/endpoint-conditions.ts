import { GROUP } from './kinds.ts';

/** The types of the conditions on a Service that names a network, by integration. */
export const ENDPOINT_CONDITIONS = {
  services: `${GROUP}/EndpointsPublished`,
  'remote-endpoints': `${GROUP}/RemoteEndpointsPublished`,
} as const;

/** Their reason when nothing is wrong. */
export const ALL_PUBLISHED = 'Published';
