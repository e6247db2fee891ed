import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { spanOf } from '../../../lib/address/cidr.ts';
import { readArguments, readAttachment } from '../../../lib/cni/environment.ts';
import { CniError } from '../../../lib/cni/error.ts';
import { networksIn } from '../../../lib/config/definition.ts';
import {
  previousAddresses,
  readDocument,
  requestedIps,
  validAttachments,
} from '../../../lib/config/document.ts';
import { parseDurationMs } from '../../../lib/config/duration.ts';
import { readJsonObject } from '../../../lib/config/json.ts';
import { KEYS } from '../../../lib/config/keys.ts';
import { sortRequested } from '../../../lib/config/requested.ts';
import { parseSettings } from '../../../lib/config/settings.ts';
import { configOf, flatFileOf, parse, parseText, RANGE } from './samples.ts';

/** Each input gives a value or a one-line CniError, and the inputs reach both outcomes. */
async function fuzz(inputs, action) {
  const outcomes = new Set();
  await fc.assert(
    fc.property(inputs, (input) => {
      try {
        action(input);
        outcomes.add('value');
      } catch (error) {
        if (!(error instanceof CniError)) throw error;
        expect(error.message).toMatch(/^.{20,1000}$/);
        outcomes.add('refusal');
      }
    }),
    { seed: 3, numRuns: 2000 },
  );
  expect(outcomes).toEqual(new Set(['value', 'refusal']));
}

const textOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), maxLength: 6 });
const addressLike = fc.oneof(
  fc.constantFrom(RANGE, '10.20.0.7', 'fd00::/64', '::/0', '10.20.0.5-10.20.0.9/24', '/28', '5m'),
  textOf('10.20.0.', '7', '255', '0', '/', '/24', '-', ' ', ':', '::', 'fd00', 'ffff:', '\n', '\0', '٣'),
);
const key = fc.constantFrom(
  ...Object.values(KEYS).flat(),
  'matchLabels',
  'matchExpressions',
  'key',
  '__proto__',
);
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    addressLike,
    fc.jsonValue({ maxDepth: 1 }),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.dictionary(key, tie('value'), { maxKeys: 3 }),
  ),
}));
const block = fc.dictionary(key, value, { maxKeys: 3 });

function expectSound({ ranges }) {
  for (const { subnet, allowed } of ranges) {
    let floor = spanOf(subnet).first;
    for (const { first, last } of allowed) {
      expect(floor <= first && first <= last && last <= spanOf(subnet).last).toBe(true);
      floor = last + 1n;
    }
  }
}

test('ranges, bounds and exclusions', async () => {
  const ipam = fc.record(
    { range: addressLike, range_start: addressLike, range_end: addressLike, exclude: fc.array(addressLike) },
    { requiredKeys: ['range'] },
  );
  await fuzz(ipam, (input) => expectSound(parse(input)));
});

test('any value under any key, inline and in the flat file', async () => {
  await fuzz(fc.tuple(block, block), ([inline, flat]) => {
    expect(() => parseSettings(readDocument(configOf(inline)), flatFileOf(flat))).not.toThrow();
    expectSound(parse({ range: RANGE, ...inline }, flat));
  });
});

test('a config with a piece cut out or put in', async () => {
  const clean = configOf({ range: RANGE, exclude: ['10.20.0.8/30'], routes: [{ dst: '0.0.0.0/0' }] });
  const edit = fc.tuple(
    fc.nat(clean.length),
    fc.nat(8),
    textOf('"', '\\', '{', '}', '[', ':', ',', '\n', '1', '\ud800'),
  );
  await fuzz(edit, ([at, cut, added]) => {
    const text = clean.slice(0, at) + added + clean.slice(at + cut);
    expect(() => networksIn(text, 'fallback')).not.toThrow();
    expectSound(parseText(text));
  });
});

test('any JSON object is read as JSON.parse reads it', async () => {
  await fc.assert(
    fc.property(fc.json({ maxDepth: 4, stringUnit: 'binary-ascii' }), (json) => {
      const text = `{"a": ${json}}`;
      expect(readJsonObject(text, 'the input')).toEqual(JSON.parse(text));
    }),
    { seed: 3, numRuns: 500 },
  );
});

test('what the runtime adds to a config', async () => {
  await fuzz(value, (ips) =>
    sortRequested(
      parse({ range: RANGE }),
      requestedIps(readDocument(JSON.stringify({ runtimeConfig: { ips } }))),
      [],
    ),
  );
  await fuzz(value, (ips) => previousAddresses(readDocument(JSON.stringify({ prevResult: { ips } }))));
  await fuzz(value, (list) =>
    validAttachments(readDocument(JSON.stringify({ 'cni.dev/attachments': list }))),
  );
});

test('CNI_ARGS, which never stop a DEL', async () => {
  const pieces = ['IP=', 'GATEWAY=', 'K8S_POD_NAME=', 'K8S_POD_NAMESPACE=a;', 'IgnoreUnknown=1;', '10.0.0.1'];
  await fuzz(textOf(...pieces, ';', '=', ',', '/', ' ', '\n'), (CNI_ARGS) => {
    expect(() => readAttachment({ CNI_CONTAINERID: 'c', CNI_IFNAME: 'net1', CNI_ARGS }, 'DEL')).not.toThrow();
    readArguments({ CNI_ARGS });
  });
});

test('a duration is whole milliseconds or nothing', async () => {
  await fc.assert(
    fc.property(textOf('1', '99999', '.', 'h', 'm', 's', 'µ', '-', '+', ' ', 'e'), (text) => {
      const ms = parseDurationMs(text);
      expect(ms === undefined || (Number.isSafeInteger(ms) && ms >= 0)).toBe(true);
    }),
    { seed: 3, numRuns: 2000 },
  );
});

// A parser that backtracks would take hours over these.
test.each(['1', '1.', ':', ' ', '-', '/', '\\', '1s'])('half a megabyte of %j is refused', (unit) => {
  const long = `x${unit.repeat(500_000 / unit.length)}x`;
  for (const text of [long, long.slice(1)]) {
    for (const ipam of [
      { range: text },
      { exclude: [text] },
      { reuse_delay: text },
      { node_slice_size: text },
    ]) {
      expect(() => parse({ range: RANGE, ...ipam })).toThrow(/^invalid /);
    }
  }
});
