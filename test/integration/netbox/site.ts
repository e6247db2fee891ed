// A cluster with the chart's objects, whose operator runs under the chart's account and reaches NetBox through a front.
import { randomInt } from 'node:crypto';
import { expect } from 'vitest';
import {
  eventually as soon,
  FOREIGN_CRDS,
  type Json,
  type Namespace,
  type OperatorFlags,
  startControlPlane,
  startOperator,
  uniqueName,
  writeKubeconfig,
} from '../../harness/index.ts';
import { startFront } from '../../netbox/front.ts';
import type { NetBox } from '../../netbox/netbox.ts';
import { ctlFor } from '../ctl/ctl.ts';
import { flagsOf, render } from '../manifests/helm.ts';

export const [ADDRESSES, L2VPNS] = ['ipam/ip-addresses', 'vpn/l2vpns'];
export const HASH_FIELD = 'netboxOperatorRestorationHash';
export const SECRET = 'whereabouts-netbox';

/** A real NetBox takes a hundred times as long as the stand-in. */
export const eventually: typeof soon = (attempt, options) =>
  soon(attempt, { ...(process.env.NETBOX_URL && { timeoutMs: 300_000, intervalMs: 500 }), ...options });

export async function startSite(netbox: NetBox, ...names: ('netbox' | 'l2vpn')[]) {
  const integrations = Object.fromEntries(names.map((name) => [name, { enabled: true }]));
  const [plane, front, chart] = await Promise.all([
    startControlPlane({ crds: [FOREIGN_CRDS] }),
    startFront(netbox.url),
    render({ integrations }),
  ]);
  const { cluster } = plane;
  const system = await cluster.createNamespace('kube-system');
  await system.apply(chart.objects.filter(({ kind }) => kind !== 'ValidatingWebhookConfiguration'));
  const token = await system.createToken(chart.operatorPod.serviceAccountName);
  const kubeconfig = writeKubeconfig({ ...cluster.access, token });

  const setSecret = (changes = {}) => {
    const texts = { url: front.url, token: netbox.token, 'ca.crt': front.ca, ...changes };
    const data = Object.fromEntries(Object.entries(texts).map(([key, text]) => [key, btoa(text)]));
    return system.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name: SECRET }, data });
  };
  await setSecret();

  const events = () => cluster.request('GET', '/api/v1/events').then(({ body }) => body.items);
  return {
    cluster,
    system,
    front,
    setSecret,
    events,
    clusterId: (await cluster.get('namespaces', 'kube-system')).metadata.uid,
    startOperator: (flags: OperatorFlags = {}) =>
      startOperator(
        system,
        {
          enable: flagsOf(chart.operatorPod).enable,
          'webhook-port': 0,
          'reconcile-interval': '1s',
          'log-level': 'debug',
          ...flags,
        },
        { kubeconfig },
      ),
    expectEvent: (name: string, reason: string, text: string | RegExp) =>
      eventually(async () => {
        const own = (await events()).filter(({ involvedObject }) => involvedObject.name === name);
        const wanted = { type: 'Warning', reason, message: expect.stringMatching(text) };
        expect(own).toContainEqual(expect.objectContaining(wanted));
      }),
    /** Doctor's findings on one topic, as `level: message`. */
    diagnose: async (topic: string): Promise<string[]> =>
      (await ctlFor(system).json('doctor')).findings
        .filter((each) => each.topic === topic)
        .map(({ level, message }) => `${level}: ${message}`),
  };
}

export type Site = Awaited<ReturnType<typeof startSite>>;

export const conditionOf = (object: Json, type: string) =>
  object.status?.conditions?.find(
    (each) => each.type === type && each.observedGeneration === object.metadata.generation,
  );

/** Waits until the operator has sent this many more requests that match. */
export async function afterRequests({ front }: Site, count: number, url: RegExp) {
  const from = front.requests.length;
  await eventually(() => front.requests.slice(from).filter((each) => url.test(each.url)).length >= count);
}

/** A VRF of its own, with these prefixes. */
export async function newVrf(netbox: NetBox, prefixes: string[], more = {}) {
  const { id, name } = await netbox.create('ipam/vrfs', { name: uniqueName('R&D +/?#'), ...more });
  for (const prefix of prefixes) await netbox.create('ipam/prefixes', { prefix, vrf: id });
  const addresses = () => netbox.list(ADDRESSES, { vrf_id: id });
  return {
    id,
    name,
    addresses,
    add: (address: string, fields = {}) => netbox.create(ADDRESSES, { address, vrf: id, ...fields }),
    /** Waits until it has just these, in the order of their addresses, and gives them. */
    expectAddresses: (...wanted: Json[]) =>
      eventually(
        async () => {
          const found = (await addresses()).sort((a, b) => a.address.localeCompare(b.address) || a.id - b.id);
          expect(found).toMatchObject(wanted);
          return found;
        },
        { intervalMs: 250 },
      ),
  };
}

/** The start of a thousand identifiers that no L2VPN has. */
export async function freeIdentifiers(netbox: NetBox): Promise<number> {
  const first = randomInt(10, 16_000) * 1000;
  const used = await netbox.list(L2VPNS, { identifier__gte: first, identifier__lte: first + 999 });
  return used.length === 0 ? first : freeIdentifiers(netbox);
}

/** Test files that run side by side may both try. */
export const ensureHashField = (netbox: NetBox) =>
  eventually(
    async () =>
      (await netbox.list('extras/custom-fields', { name: HASH_FIELD }))[0] ?? netbox.createField(HASH_FIELD),
  );

export const range = (first: number, last: number) => ({
  identifierRangeStart: first,
  identifierRangeEnd: last,
});

export function claimsIn(ns: Namespace) {
  const expectReady = (kind: string, name: string, wanted: Json = { status: 'True' }) =>
    eventually(async () => {
      const object = await ns.get(kind, name);
      expect(conditionOf(object, 'Ready')).toMatchObject(wanted);
      return object;
    });
  const create = (name: string, spec: Json, kind = 'L2VPNClaim') =>
    ns.create(kind, { metadata: { name }, spec: { type: 'vxlan', ...spec } });
  return {
    create,
    expectReady,
    /** Gives the identifier. */
    async claim(name: string, spec: Json): Promise<number> {
      await create(name, spec);
      return (await expectReady('L2VPNClaim', name)).status.identifier;
    },
    async remove(name: string, kind = 'L2VPNClaim') {
      await ns.delete(kind, name);
      await eventually(async () => (await ns.find(kind, name)) === undefined);
    },
  };
}
