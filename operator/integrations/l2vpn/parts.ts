import type { Api } from '../../../lib/kube/api.ts';
import type { L2VPN, L2VPNClaim } from '../../../lib/records/l2vpn.ts';
import type { EventRecorder } from '../../runtime/events.ts';
import type { Cache } from '../../runtime/watch-cache.ts';
import type { NetBox } from '../netbox/client.ts';

/** What the reconcilers of both kinds work with. */
export interface Parts {
  readonly api: Api;
  readonly events: EventRecorder;
  readonly cluster: string;
  readonly connect: () => Promise<NetBox>;
  readonly l2vpns: Cache<L2VPN>;
  readonly claims: Cache<L2VPNClaim>;
}

/** `again`: it has written, or has lost to another write, and must read the object anew. */
export type Next = 'again' | 'done';
