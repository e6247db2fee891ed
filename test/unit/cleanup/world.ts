import { audit } from '../../../lib/cleanup/audit.ts';
import { isDue } from '../../../lib/cleanup/finding.ts';
import { GraceTracker } from '../../../lib/cleanup/grace.ts';
import { DEFAULT_POLICY } from '../../../lib/cleanup/verdict.ts';
import { indexAllocations } from '../../../lib/inventory/allocation-index.ts';
import { claimFacts, definitionFacts, podFacts, setFacts } from '../../../lib/inventory/facts.ts';
import { readReservation, reservationObject } from '../../../lib/store/format/reservation.ts';
import { storedPool } from '../../../lib/store/objects.ts';

export const POOL = '10.0.0.0-24';
export const STATIC_UID = '0123456789abcdef0123456789abcdef';

/** A cluster written down by hand, all in namespace `n`. Each method returns the world. */
export function world(policy = {}) {
  const [pools, reservations, pods, claims, statefulSets, slices, definitions] = Array.from(
    { length: 7 },
    () => new Map(),
  );
  const snapshot = { namespace: 'n', pools, reservations, pods, claims, statefulSets, slices, definitions };
  const rules = { policy: { ...DEFAULT_POLICY, ...policy }, grace: new GraceTracker() };
  const put = (table, trim, name, object) => {
    table.set(`n/${name}`, trim({ ...object, metadata: { name, namespace: 'n', ...object.metadata } }));
    return self;
  };
  const holder = (owner) => ({ id: 'c1', podref: 'n/p', ifname: 'net1', ...owner });

  const self = {
    snapshot,
    grace: rules.grace,
    /** Entries by offset, each laid over pod p's. */
    pool(entries, name = POOL, range = '10.0.0.0/24') {
      const allocations = Object.fromEntries(
        Object.entries(entries).map(([key, each]) => [key, holder(each)]),
      );
      return put(pools, storedPool, name, { spec: { range, allocations } });
    },
    reservation: (name, content = {}) =>
      put(reservations, readReservation, name, reservationObject({ metadata: { name } }, holder(content))),
    /** Running, and with a network status only if `ips` is given. */
    pod(name, { ips, network = 'n/net', ifName = 'net1', claim, metadata, annotations, status } = {}) {
      const all = {
        'k8s.v1.cni.cncf.io/network-status':
          ips && JSON.stringify([{ name: network, interface: ifName, ips }]),
        'k8s.v1.cni.cncf.io/networks':
          claim && JSON.stringify([{ name: 'net', 'ipam-claim-reference': claim }]),
        ...annotations,
      };
      return put(pods, podFacts, name, {
        metadata: { uid: `uid-${name}`, annotations: all, ...metadata },
        spec: { nodeName: 'node-1' },
        status: { phase: 'Running', ...status },
      });
    },
    claim: (name, object = {}) => put(claims, claimFacts, name, object),
    set: (name, spec) => put(statefulSets, setFacts, name, { spec }),
    slice: (nodeName, sliceRange) =>
      put(slices, (each) => each, 'slices', { status: { allocations: [{ nodeName, sliceRange }] } }),
    define(ipam = {}, name = 'net') {
      const config = JSON.stringify({
        cniVersion: '1.0.0',
        name,
        ipam: { type: 'whereabouts', range: '10.0.0.0/24', ...ipam },
      });
      return put(definitions, definitionFacts, name, { spec: { config } });
    },
    audit: (nowMs = 0) => audit(snapshot, rules, nowMs, indexAllocations(snapshot, { foreign: false })),
    /** Each finding's reason or kind, and whether it still waits. */
    found: (nowMs = 0) =>
      self
        .audit(nowMs)
        .findings.map(
          (each) =>
            `${each.reason ?? each.kind}${each.gracePeriod && !isDue(each, nowMs) ? ', waiting' : ''}`,
        ),
  };
  return self;
}
