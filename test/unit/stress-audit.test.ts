import { afterEach, beforeEach, describe, expect, test, vi } from 'vitest';
import { culpritOf } from '../stress/blame.ts';
import { Ledger, OURS } from '../stress/ledger.ts';
import { NETWORKS } from '../stress/networks.ts';
import { AFTER_DELETION_MS, AFTER_OUTAGE_MS } from '../stress/windows.ts';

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

describe('after a disaster, the audit', () => {
  beforeEach(() => void vi.useFakeTimers());
  afterEach(() => void vi.useRealTimers());
  const wait = (ms) => vi.advanceTimersByTime(ms);
  const on = (node, more = {}) => ({ ...grant(), node, askedMs: Date.now(), ...more });
  const look = (ledger, found) => (wait(1), ledger.audit(async () => found));
  function strike(ledger, more = {}) {
    ledger.strike({ what: 'a deletion', hits: () => true, endedMs: Date.now(), ...more });
    wait(1);
    return ledger;
  }
  function struck(more = {}) {
    const ledger = new Ledger();
    ledger.grant(a, on('n1'));
    return strike(ledger, more);
  }

  test.each([
    ['a deletion', {}, AFTER_DELETION_MS],
    ['a restore', { snapshot: { fromMs: 0, toMs: 0 } }, AFTER_OUTAGE_MS],
  ])('allows a missing record until the window of %s ends', async (_, disaster, limitMs) => {
    const ledger = struck(disaster);
    wait(limitMs - 10);
    await look(ledger, records());
    expect(kinds(ledger)).toEqual([]);
    wait(10);
    await look(ledger, records(a));
    expect(kinds(ledger)).toEqual(['unrecorded']);
  });

  test.each([
    ['that the disaster did not touch', async () => struck({ hits: () => false })],
    [
      'that was seen recorded again',
      async () => {
        const ledger = struck();
        await look(ledger, records(a, a));
        return ledger;
      },
    ],
    [
      'that was asked for afterwards',
      async () => {
        const ledger = strike(new Ledger());
        ledger.grant(a, on('n1'));
        return ledger;
      },
    ],
  ])('allows nothing for an address %s', async (_, prepare) => {
    const ledger = await prepare();
    await look(ledger, records());
    ledger.grant(b, on('n2'));
    expect(kinds(ledger)).toEqual(['unrecorded', 'duplicate']);
  });

  test('finds a duplicate that one node gave, or that came after the window', () => {
    const [sameNode, late] = [struck(), struck()];
    sameNode.grant(b, on('n1'));
    wait(AFTER_DELETION_MS);
    late.grant(b, on('n2'));
    expect([kinds(sameNode), kinds(late)]).toEqual([['duplicate'], ['duplicate']]);
  });

  test.each([
    ['10.21.0.1 ns/a pod ns/b (interface net1)', []],
    ['10.21.0.1 in pool p has 2 owners: pod ns/a, pod ns/b: delete all but one', []],
    ['10.21.0.10 ns/a pod ns/b', ['duplicate']],
    ['10.21.0.1 ns/a pod ns/b2', ['duplicate']],
  ])('wants a duplicate of the window reported: %s', async (warning, expected) => {
    const ledger = struck();
    ledger.grant(b, on('n2'));
    wait(AFTER_OUTAGE_MS + 1);
    await look(ledger, records(b, b));
    ledger.hear([warning]);
    expect(kinds(ledger)).toEqual(expected);
  });

  test('wants the side that is left of a duplicate recorded', async () => {
    const ledger = struck();
    ledger.grant(b, on('n2'));
    ledger.end(b);
    await look(ledger, records());
    expect(kinds(ledger)).toEqual([]);
    wait(AFTER_OUTAGE_MS);
    await look(ledger, records());
    expect(kinds(ledger)).toEqual(['unrecorded']);
  });

  test.each([
    ["a StatefulSet's member that is away", 'ns/db-0', []],
    ['a claim that lists its address', 'ns/ipamclaim:vm', ['unrecorded']],
  ])('judges %s', async (_, podref, expected) => {
    const [ledger, lasting] = [new Ledger(), { podref }];
    const sandbox = { ...a, lasting };
    ledger.grant(lasting, on('n1', { sandbox }));
    ledger.end(sandbox);
    strike(ledger);
    wait(AFTER_DELETION_MS);
    await look(ledger, records());
    expect(kinds(ledger)).toEqual(expected);
  });

  test.each([
    ['until they go', AFTER_DELETION_MS - 10, Infinity, []],
    ['unless they came after the window', AFTER_DELETION_MS, Infinity, ['unrecorded']],
    ['unless they should have been freed by now', AFTER_DELETION_MS - 10, 0, ['unrecorded']],
  ])("waits for another owner's records %s", async (_, seenAfterMs, blocksEndMs, expected) => {
    const ledger = struck();
    ledger.windows.blocksEndMs = blocksEndMs;
    wait(seenAfterMs);
    await look(ledger, records(b, b));
    wait(AFTER_OUTAGE_MS - 10);
    await look(ledger, records());
    expect(kinds(ledger)).toEqual(expected);
    wait(10);
    await look(ledger, records());
    expect(kinds(ledger)).toEqual(['unrecorded']);
  });

  test('allows an entry to outlive its DEL only if the snapshot can hold it', async () => {
    const found = [];
    for (const startedMs of [5, 25]) {
      const ledger = new Ledger();
      ledger.deleted(a, OURS, { startedMs });
      await look(strike(ledger, { snapshot: { fromMs: 10, toMs: 20 } }), records(a));
      found.push(kinds(ledger));
    }
    expect(found).toEqual([[], ['leaked']]);
  });
});
