import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { createCallDesk, LIMITS } from '../../install-cni/agent/calls.ts';
import { callFrame, decodeFrame, encodeFrame, Kind, MAX_FRAME_BYTES } from '../../lib/cni/frame.ts';
import { Declined } from '../../lib/plugin/host.ts';
import { eventually } from '../harness/eventually.ts';
import { removeScratchDirs, scratchDir } from '../harness/paths.ts';

const request = (stdin = '{}') => encodeFrame(callFrame({ env: { CNI_COMMAND: 'ADD' }, stdin }));

/** A desk whose calls stay in hand until the test settles them. */
async function openDesk(limits = {}) {
  const held = [];
  const results = [];
  const desk = createCallDesk(
    {
      handle: (call, signal) =>
        new Promise((resolve, reject) => {
          held.push({
            signal,
            reject,
            answer: () => resolve({ exitCode: 0, stdout: call.stdin, stderr: '' }),
          });
        }),
      report: ({ result }) => results.push(result),
    },
    { ...LIMITS, ...limits },
  );
  const path = join(scratchDir(), 'socket');
  const server = createServer(desk.accept).listen(path);
  await once(server, 'listening');
  onTestFinished(() => {
    server.close();
    removeScratchDirs();
  });
  function send(bytes) {
    const socket = connect(path);
    socket.write(bytes);
    const answer = buffer(socket).then(decodeFrame, () => undefined);
    return { socket, frame: answer.then((decoded) => decoded?.frame) };
  }
  const holding = (count) => eventually(() => held.length === count, { intervalMs: 5 });
  return { desk, server, held, results, send, holding };
}

test('a request that arrives a byte at a time is one call', async () => {
  const { send, held, holding, server } = await openDesk();
  const { socket, frame } = send(Buffer.alloc(0));
  const [accepted] = await once(server, 'connection');
  for (const byte of request('é')) {
    socket.write(Buffer.of(byte));
    await once(accepted, 'data');
  }
  await holding(1);
  held[0].answer();
  expect(await frame).toEqual({ kind: Kind.reply, fields: ['0', 'é', ''] });
});

test('a full queue turns callers away, and takes them again when there is room', async () => {
  const { send, held, holding } = await openDesk({ calls: 2 });
  const first = send(request());
  send(request());
  await holding(2);
  expect(await send(request()).frame).toEqual({
    kind: Kind.busy,
    fields: [expect.stringContaining('2 calls')],
  });
  held[0].answer();
  await first.frame;
  send(request());
  await holding(3);
});

test('calls beyond those at work wait in order, and one whose caller has gone is never begun', async () => {
  const { desk, server, send, held, holding, results } = await openDesk({ working: 1 });
  const callers = [];
  for (const stdin of ['first', 'leaver', 'second', 'third']) {
    callers.push(send(request(stdin)));
    await eventually(() => desk.inHand() === callers.length, { intervalMs: 5 });
  }
  callers[1].socket.destroy();
  await eventually(async () => (await promisify(server.getConnections).call(server)) === 3);
  for (const [turn, caller] of [0, 2, 3].entries()) {
    await holding(turn + 1);
    held[turn].answer();
    expect((await callers[caller].frame).fields[1]).toBe(['first', 'second', 'third'][turn]);
  }
  expect(results).toEqual(['ok', 'abandoned', 'ok', 'ok']);
});

test('requests are bounded by their total size too', async () => {
  const { send, held, holding } = await openDesk({ bytes: 1000 });
  const first = send(request('x'.repeat(600)));
  await holding(1);
  expect((await send(request('x'.repeat(600))).frame).kind).toBe(Kind.busy);
  held[0].answer();
  await first.frame;
  send(request('x'.repeat(600)));
  await holding(2);
});

test('the work of a caller that has gone is aborted, and only that', async () => {
  const { send, held, holding, results } = await openDesk();
  const leaver = send(request());
  await holding(1);
  send(request());
  await holding(2);
  leaver.socket.destroy();
  await once(held[0].signal, 'abort');
  expect(held[1].signal.aborted).toBe(false);
  held[0].answer();
  await eventually(() => expect(results).toEqual(['abandoned']));
});

test.each([
  ['another version', Buffer.of(9, 1, 0, 0, 0, 0), 'version 9'],
  ['an unknown kind', encodeFrame({ kind: 77, fields: [] }), 'kind 77'],
  ['a request over the limit', request('x'.repeat(MAX_FRAME_BYTES)).subarray(0, 100), 'over the limit'],
])('%s is declined without any work', async (_, bytes, reason) => {
  const { send, held } = await openDesk();
  expect(await send(bytes).frame).toEqual({ kind: Kind.declined, fields: [expect.stringContaining(reason)] });
  expect(held).toEqual([]);
});

test.each([
  [new Declined('not my file'), Kind.declined],
  [new TypeError('a bug'), Kind.busy],
])('only a refusal before any write lets the relay fall back: %s', async (error, kind) => {
  const { send, held, holding } = await openDesk();
  const { frame } = send(request());
  await holding(1);
  held[0].reject(error);
  expect(await frame).toEqual({ kind, fields: [expect.stringContaining(error.message)] });
});

test('a caller that stalls mid-request is cut off, but slow work is not', async () => {
  const { send, held, holding } = await openDesk({ stallMs: 500 });
  const slow = send(request());
  await holding(1);
  expect(await send(request().subarray(0, 8)).frame).toBeUndefined();
  held[0].answer();
  expect((await slow.frame).kind).toBe(Kind.reply);
});

test('draining finishes the calls in hand and starts no other', async () => {
  const { desk, send, held, holding } = await openDesk();
  const inHand = send(request());
  await holding(1);
  const unfinished = send(request().subarray(0, 8));
  desk.drain();
  expect(await unfinished.frame).toBeUndefined();
  expect(await send(request()).frame).toBeUndefined();
  held[0].answer();
  expect((await inHand.frame).kind).toBe(Kind.reply);
  expect(held).toHaveLength(1);
});
