import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  callFrame,
  callOf,
  decodeFrame,
  encodeFrame,
  FRAME_VERSION,
  Kind,
  MAX_FRAME_BYTES,
  replyFrame,
  replyOf,
} from '../../lib/cni/frame.ts';

const seeded = { seed: 20, numRuns: 500 };
const text = fc.string({ unit: 'binary' });
const frames = fc.record({ kind: fc.nat(255), fields: fc.array(text) });

function throughTheWire(frame) {
  const decoded = decodeFrame(encodeFrame(frame));
  if (decoded.status !== 'complete') throw new Error(decoded.status);
  return decoded.frame;
}

test('version 1 keeps its bytes, since a relay and an agent of different releases meet in an upgrade', () => {
  const bytes = encodeFrame(callFrame({ env: { A: 'é', UNSET: undefined }, stdin: '{}' }));
  expect(bytes.toString('hex')).toBe('010100000011' + '000000027b7d' + '0000000141' + '00000002c3a9');
});

test('any call arrives as it was sent', async () => {
  const env = fc.dictionary(
    text.filter((name) => name !== '__proto__'),
    text,
  );
  await fc.assert(
    fc.property(fc.record({ env, stdin: text }), (call) => {
      expect(callOf(throughTheWire(callFrame(call)))).toEqual(call);
    }),
    seeded,
  );
});

test('any reply arrives as it was sent', async () => {
  const log = fc.option(fc.record({ path: text, text }), { nil: undefined });
  await fc.assert(
    fc.property(fc.record({ exitCode: fc.nat(255), stdout: text, stderr: text, log }), (reply) => {
      expect(replyOf(throughTheWire(replyFrame(reply)))).toEqual(reply);
    }),
    seeded,
  );
});

test('a frame cut anywhere is partial, and asks for more but never for too much', async () => {
  await fc.assert(
    fc.property(frames, fc.nat(), (frame, cut) => {
      const bytes = encodeFrame(frame);
      const head = bytes.subarray(0, cut % bytes.length);
      expect(decodeFrame(head)).toEqual({
        status: 'partial',
        neededBytes: head.length < 6 ? 6 : bytes.length,
      });
    }),
    seeded,
  );
});

test('damaged frames and noise give a frame or a reason, never an exception', async () => {
  const damaged = fc
    .tuple(frames, fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 }))
    .map(([frame, hits]) => {
      const bytes = encodeFrame(frame);
      for (const [at, value] of hits) bytes[at % bytes.length] = value;
      return bytes;
    });
  const noise = fc.uint8Array().map((body) => Buffer.from([FRAME_VERSION, 1, 0, 0, 0, body.length, ...body]));
  const seen = new Set();
  await fc.assert(
    fc.property(fc.oneof(damaged, noise), (bytes) => {
      const decoded = decodeFrame(bytes);
      seen.add(decoded.status);
      if (decoded.status === 'complete')
        expect(callOf(decoded.frame) && replyOf(decoded.frame)).toBeUndefined();
      else if (decoded.status === 'partial') expect(decoded.neededBytes).toBeGreaterThan(bytes.length);
      else expect(decoded.reason).toMatch(/frame/);
    }),
    { ...seeded, numRuns: 5000 },
  );
  expect(seen).toEqual(new Set(['complete', 'partial', 'foreign', 'invalid']));
});

test('another version is told from its first byte', () => {
  expect(decodeFrame(Buffer.of(2))).toEqual({ status: 'foreign', reason: 'frame version 2 is not 1' });
});

test('a frame over the limit is refused from its header', () => {
  const atLimit = encodeFrame({ kind: Kind.call, fields: ['x'.repeat(MAX_FRAME_BYTES - 10)] });
  expect(decodeFrame(atLimit).status).toBe('complete');
  const over = encodeFrame({ kind: Kind.call, fields: ['x'.repeat(MAX_FRAME_BYTES - 9)] });
  expect(decodeFrame(over.subarray(0, 6))).toMatchObject({
    reason: expect.stringContaining('over the limit'),
  });
  const crowded = encodeFrame({ kind: Kind.call, fields: Array(8193).fill('') });
  expect(decodeFrame(crowded)).toMatchObject({ reason: expect.stringContaining('more than 8192 fields') });
});

test.each(['', '-1', '256', '1.5', 'ok'])('"%s" is not an exit status', (status) => {
  expect(replyOf({ kind: Kind.reply, fields: [status, '', ''] })).toBeUndefined();
});
