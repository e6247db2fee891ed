import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatAddress, parseAddress } from '../../../lib/address/address.ts';
import { contains, formatCidr, masked, spanOf } from '../../../lib/address/cidr.ts';
import { formatEvent, growingJournalParser, parseEvents } from '../../../lib/ipam/journal/events.ts';
import { claimReferences, POD_ANNOTATIONS, reportedInterfaces } from '../../../lib/records/pod.ts';
import { readPool } from '../../../lib/store/format/ippool.ts';
import { readReservation, reservationObject } from '../../../lib/store/format/reservation.ts';
import { holdId, holdOf, isHold } from '../../../lib/store/format/stored-owner.ts';
import { PoolDraft } from '../../../lib/store/ippool/draft.ts';
import { coolingRef, describeOwner, formatOwnerRef, parseOwnerRef } from '../../../lib/store/owner-ref.ts';
import { poolRef } from '../../../lib/store/pool.ts';
import { address, anyName, seeded, subnet } from './samples.ts';

const word = fc.stringMatching(/^[a-z0-9][-_.a-z0-9]{0,20}$/);
const timeMs = fc.integer({ min: 1, max: 4e12 });
const holder = fc.record({ id: word, podref: word, ifname: word });
const poolOf = (range, allocations) => readPool({ metadata: { name: 'p' }, spec: { range, allocations } });
const overTheWire = (value) => JSON.parse(JSON.stringify(value));

describe('a pool', () => {
  const key = fc.oneof(fc.integer({ min: -2, max: 18 }).map(String), fc.stringMatching(/^[ +0]\d$/), anyName);
  const allocations = fc.dictionary(key, fc.oneof(holder, holder, fc.jsonValue({ maxDepth: 1 })));

  test('accounts for each stored entry, as an address in its range or as a problem', async () => {
    const property = fc.property(subnet, allocations, (range, stored) => {
      const { entries, problems } = poolOf(formatCidr(range), stored);
      expect(entries.size + problems.length).toBe(Object.keys(stored).length);
      expect([...entries.values()].filter((entry) => !contains(range, entry.address))).toEqual([]);
    });
    await fc.assert(property, seeded);
  });

  test('whose spec is any other JSON is unreadable, not empty', async () => {
    const spec = fc.oneof(fc.jsonValue(), fc.record({ range: fc.jsonValue(), allocations }));
    const property = fc.property(spec, (spec) => readPool({ metadata: { name: 'p' }, spec }) === undefined);
    await fc.assert(property, seeded);
  });

  test('counts the address of a malformed entry as taken, and names the entry', () => {
    const { entries, blocked, problems } = poolOf('10.20.0.0/24', { 1: { id: 'a' }, 2: {}, x: { id: 'b' } });
    expect([...entries.keys()]).toEqual([parseAddress('10.20.0.1').value]);
    expect([...blocked]).toEqual([parseAddress('10.20.0.2').value]);
    expect(problems).toEqual([expect.stringContaining('"2"'), expect.stringContaining('"x"')]);
  });

  test('gets an exact offset at any width, in a patch that names no other entry', async () => {
    const property = fc.property(subnet, allocations, holder, (wanted, stored, who) => {
      const range = formatCidr(masked(wanted));
      const draft = new PoolDraft(poolOf(range, stored));
      draft.put(wanted, who);
      const ref = poolRef({ subnet: wanted, networkName: '', reservations: true });
      const written = overTheWire(draft.patchFor(ref)).spec.allocations;
      expect(Object.keys(written).map(BigInt)).toEqual([wanted.value - spanOf(wanted).first]);
      expect(poolOf(range, written).entries.get(wanted.value)).toMatchObject({ ...who });
    });
    await fc.assert(property, seeded);
  });
});

describe('a reservation', () => {
  const content = fc.record({
    ...{ id: word, podref: word, ifname: word, address, pool: word, networkName: anyName, network: anyName },
    ...{ node: word, podUid: fc.uuid(), writtenAtMs: timeMs, sticky: fc.boolean(), reuseDelayMs: timeMs },
  });

  test("is read as written, and keeps other writers' labels, annotations and fields", async () => {
    const theirs = { metadata: { name: 'r', labels: { a: 'b' }, annotations: { c: 'd' } }, spec: { e: 'f' } };
    const property = fc.property(content, (written) => {
      const object = overTheWire(reservationObject(theirs, written));
      expect(object).toMatchObject(theirs);
      expect(readReservation(object)).toMatchObject({ ...written });
    });
    await fc.assert(property, seeded);
  });

  test('with any text in its annotations has a time that is a number, or none', async () => {
    const text = fc.oneof(anyName, fc.constantFrom('NaN', '1e999', '2026-13-45', '-1'));
    const property = fc.property(content, text, (written, junk) => {
      const object = reservationObject({ metadata: { name: 'r' } }, { ...written, coolingUntilMs: 1 });
      for (const name of Object.keys(object.metadata.annotations)) object.metadata.annotations[name] = junk;
      const { id, writtenAtMs = 0, coolingUntilMs = 0, reuseDelayMs = 0 } = readReservation(object);
      expect(id).toBe(written.id);
      expect([writtenAtMs, coolingUntilMs, reuseDelayMs].every(Number.isFinite)).toBe(true);
    });
    await fc.assert(property, seeded);
  });
});

describe('a hold', () => {
  test('is read as written', async () => {
    const hold = fc.oneof(
      fc.record({ kind: fc.constant('sticky'), containerId: word }),
      fc.record({ kind: fc.constant('claim'), network: word, retain: fc.boolean(), containerId: word }),
      fc.record({ kind: fc.constant('rest'), sinceMs: timeMs, untilMs: timeMs }),
    );
    await fc.assert(
      fc.property(hold, (written) => void expect(holdOf(holdId(written))).toEqual({ ...written })),
      seeded,
    );
  });

  test.each(['hold:', 'hold:later:1:2', 'hold:rest', 'hold:rest:1', 'hold:rest:x:1', 'hold:rest:1:-2'])(
    '%s is not understood, and is still a hold',
    (id) => expect([holdOf(id), isHold(id)]).toEqual([undefined, true]),
  );
});

test('an owner is read as written, and no podref at rest names a pod', async () => {
  const kind = fc.constantFrom('pod', 'ipamclaim', 'container', 'resting');
  const property = fc.property(fc.record({ kind, namespace: word, name: word }), anyName, (owner, junk) => {
    expect(parseOwnerRef(formatOwnerRef(owner))).toEqual({ ...owner });
    expect(parseOwnerRef(coolingRef(junk)).kind).toBe('resting');
    expect(describeOwner(junk)).not.toContain('undefined');
  });
  await fc.assert(property, seeded);
});

test("whatever surrounds it in a pod's annotations, a well-formed item is found", async () => {
  const junk = fc.oneof(fc.jsonValue(), fc.record({ ips: fc.jsonValue(), interface: fc.jsonValue() }));
  const property = fc.property(fc.array(junk), address, (others, own) => {
    const item = { interface: 'data0', ips: [null, 'x', formatAddress(own)], 'ipam-claim-reference': 'vm' };
    const text = JSON.stringify([...others, item]);
    const podWith = (value) => ({
      metadata: {
        annotations: { [POD_ANNOTATIONS.networks]: value, [POD_ANNOTATIONS.networkStatus]: value },
      },
    });
    expect(reportedInterfaces(podWith(text)).at(-1)).toEqual({ ifName: 'data0', addresses: [own] });
    expect(claimReferences(podWith(text)).get('data0')).toBe('vm');
    expect(reportedInterfaces(podWith(text.slice(0, -1)))).toEqual([]);
  });
  await fc.assert(property, seeded);
});

describe('a journal', () => {
  const options = { noNullPrototype: true };
  const pool = fc
    .record({ subnet: subnet.map(masked), networkName: anyName, reservations: fc.boolean() }, options)
    .map(poolRef);
  const subject = fc.record(
    { containerId: word, ifName: anyName, network: anyName, node: word, kubeconfig: anyName },
    options,
  );
  const of = (event, fields = {}) => fc.record({ call: word, event: fc.constant(event), ...fields }, options);
  const event = fc.oneof(
    of('add', { atMs: timeMs, subject }),
    of('plan', { pools: fc.array(pool), policy: fc.constant({ sticky: true, reuseDelayMs: 5 }) }),
    of('granted', { grants: fc.array(fc.record({ pool: word, address }, options)) }),
    of('undone'),
    of('del', { atMs: timeMs }),
  );

  test('is read as written, past torn lines and those of a later release', async () => {
    const property = fc.property(event, event, fc.nat(), (first, last, cut) => {
      const line = formatEvent(first);
      const lines = [line, line.slice(0, cut % line.length), '{"call":"c","event":"new"}', formatEvent(last)];
      expect(parseEvents(lines.join('\n'))).toMatchObject([first, last]);
    });
    await fc.assert(property, seeded);
  });

  test('reads the same piece by piece as whole, wherever a read ends and even if the file is replaced', async () => {
    const journal = fc
      .array(event, { maxLength: 4 })
      .map((all) => all.map((each) => `\n${formatEvent(each)}`));
    const read = fc.record({ which: fc.nat(1), lines: fc.nat(4), torn: fc.nat(2) });
    const property = fc.property(fc.tuple(journal, journal), fc.array(read), (journals, reads) => {
      const parse = growingJournalParser();
      for (const { which, lines, torn } of reads) {
        const whole = journals[which].slice(0, lines).join('');
        const text = whole.slice(0, whole.length - torn) || undefined;
        expect(parse(text)).toEqual(parseEvents(text));
      }
    });
    await fc.assert(property, seeded);
  });

  test('with any JSON in place of a field is at most one event, which can be written again', async () => {
    const property = fc.property(event, fc.nat(), fc.jsonValue(), (good, index, junk) => {
      const line = JSON.parse(formatEvent(good));
      const keys = Object.keys(line);
      const events = parseEvents(JSON.stringify({ ...line, [keys[index % keys.length]]: junk }));
      expect(events.length).toBeLessThan(2);
      expect(parseEvents(events.map(formatEvent).join('\n'))).toEqual(events);
    });
    await fc.assert(property, seeded);
  });
});
