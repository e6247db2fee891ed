import { describe, expect, test } from 'vitest';
import { culpritOf } from '../stress/blame.ts';
import { Ledger, OURS } from '../stress/ledger.ts';
import { NETWORKS } from '../stress/networks.ts';

const ENTRY = 'plain-10.21.0.0-22 1';
const RESERVATION = 'plain-10.21.0.1';
const [a, b] = ['a', 'b'].map((name) => ({ podref: `ns/${name}`, ifName: 'net1', containerId: name }));
const stored = ({ podref, containerId }) => ({ id: containerId, podref, ifname: 'net1' });
const grant = (plugin = OURS, address = '10.21.0.1', network = NETWORKS.plain) => ({
  network,
  addresses: [address],
  node: 'n',
  plugin,
  askedMs: 0,
});
const records = (entry?, reservation?) => ({
  pools: [
    { metadata: { name: 'plain-10.21.0.0-22' }, spec: { allocations: entry ? { 1: stored(entry) } : {} } },
  ],
  reservations: reservation ? [{ metadata: { name: RESERVATION }, spec: stored(reservation) }] : [],
});
const kinds = (ledger) => ledger.findings.map(({ kind }) => kind);

describe("the stress run's audit", () => {
  test('finds an address given twice, but not one given again after its release', () => {
    const ledger = new Ledger();
    ledger.grant(a, grant());
    ledger.end(a);
    ledger.grant(b, grant());
    expect(kinds(ledger)).toEqual([]);
    ledger.grant(a, grant());
    expect(kinds(ledger)).toEqual(['duplicate']);
  });

  test('finds an address that changed, and one that did not rest', () => {
    const ledger = new Ledger();
    ledger.grant(a, grant(OURS, '10.26.0.1', NETWORKS.resting));
    ledger.grant(a, grant(OURS, '10.26.0.2', NETWORKS.resting));
    ledger.end(a);
    ledger.grant(b, grant(OURS, '10.26.0.1', NETWORKS.resting));
    expect(kinds(ledger)).toEqual(['changed', 'reused early']);
  });

  test.each([
    ['both records', records(a, a), []],
    ['no entry', records(undefined, a), ['unrecorded']],
    ["another sandbox's entry", records({ ...a, containerId: 'old' }, a), ['unrecorded']],
    ["another pod's reservation", records(a, b), ['unrecorded']],
  ])('judges a live address with %s', async (_, found, expected) => {
    const ledger = new Ledger();
    ledger.grant(a, grant());
    await ledger.audit(async () => found);
    expect(kinds(ledger)).toEqual(expected);
  });

  test('finds an entry that outlives its DEL, and each record left at the end', async () => {
    const ledger = new Ledger();
    ledger.deleted(a, OURS);
    await ledger.audit(async () => records(a));
    ledger.close(records(b, b));
    expect(kinds(ledger)).toEqual(['leaked', 'leaked', 'leaked']);
  });

  test('finds resting records that are left at the end', () => {
    const ledger = new Ledger();
    const resting = { podref: 'ns/resting:a', containerId: 'hold:rest:0:2000' };
    ledger.close(records(resting, resting));
    expect(kinds(ledger)).toEqual(['leaked', 'leaked']);
  });

  const wrote = (writer) =>
    [ENTRY, RESERVATION].map((record) => ({ writer, record, value: stored(a), atMs: 1 }));
  const removed = (writer) => ({ writer, record: RESERVATION, atMs: 2 });
  test.each([
    ['a peer that answered without storing', 'peer', [wrote('peer')[0]], 'peer'],
    ['a peer that deleted our reservation', OURS, [...wrote(OURS), removed('peer')], 'peer'],
    ["us for deleting a peer's reservation", 'peer', [...wrote('peer'), removed(OURS)], OURS],
    ['us for what no write explains', 'peer', wrote('peer'), OURS],
  ])('blames %s', async (_, plugin, writes, culprit) => {
    const ledger = new Ledger();
    ledger.grant(a, grant(plugin));
    await ledger.audit(async () => records(a));
    expect(culpritOf(ledger.findings[0], writes)).toBe(culprit);
  });
});
