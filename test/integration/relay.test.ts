// The built relay between a scripted agent and a scripted single file, so that each can misbehave on cue.
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { callOf, decodeFrame, encodeFrame, Kind, replyFrame } from '../../lib/cni/frame.ts';
import { dist, eventually, output, run, scratchDir } from '../harness/index.ts';

const CONFIG = '{"cniVersion":"1.0.0","name":"é"}';
const reply = (parts = {}) => encodeFrame(replyFrame({ exitCode: 0, stdout: 'agent', stderr: '', ...parts }));

function layOut(direct = 'printf direct') {
  const dir = scratchDir();
  const file = (name) => join(dir, name);
  fs.copyFileSync(dist('whereabouts-relay'), file('whereabouts'));
  fs.writeFileSync(file('whereabouts.dir'), `${dir}\n`);
  const script = `#!/bin/sh\nPATH=/usr/bin:/bin\ncd ${dir}\necho $$ >> started\n${direct}\n`;
  fs.writeFileSync(file('whereabouts-direct'), script, { mode: 0o755 });
  return {
    file,
    /** The process IDs of the single files that were started. */
    started: () =>
      fs.existsSync(file('started')) ? fs.readFileSync(file('started'), 'utf8').trim().split('\n') : [],
    async call({ env = {}, input = CONFIG, signal = undefined } = {}) {
      return run(file('whereabouts'), [], { env: { CNI_COMMAND: 'ADD', ...env }, input, signal });
    },
    async agent(serve) {
      const server = createServer((socket) => {
        let received = Buffer.alloc(0);
        socket.on('error', () => socket.destroy());
        socket.on('data', (chunk) => {
          received = Buffer.concat([received, chunk]);
          const decoded = decodeFrame(received);
          if (decoded.status === 'complete') serve(socket, callOf(decoded.frame));
        });
      });
      await once(server.listen(file('agent.sock')), 'listening');
      onTestFinished(() => void server.close());
    },
  };
}

function expectTryLater(result, words) {
  expect(result.exitCode).toBe(1);
  expect(JSON.parse(result.stdout)).toEqual({
    cniVersion: '1.0.0',
    code: 11,
    msg: expect.stringContaining(words),
  });
}

test('the environment and input reach the agent, and its output and status come back', async () => {
  const node = layOut();
  await node.agent((socket, call) =>
    socket.end(reply({ exitCode: 3, stdout: JSON.stringify(call), stderr: 'é\n' })),
  );
  const env = { CNI_ARGS: 'A=b=c;D="é"\n', EMPTY: '' };
  const input = '𝄞é'.repeat(100_000);
  const result = await node.call({ env, input });
  expect(JSON.parse(result.stdout)).toEqual({ env: { CNI_COMMAND: 'ADD', ...env }, stdin: input });
  expect(result).toMatchObject({ exitCode: 3, stderr: 'é\n' });
  expect(node.started()).toEqual([]);
});

describe('the single file gets the same call', () => {
  test.each([
    ['is absent', undefined],
    ['dies before answering', (socket) => socket.destroy()],
    ['dies while answering', (socket) => socket.end(reply().subarray(0, 18))],
    ['declines', (socket) => socket.end(encodeFrame({ kind: Kind.declined, fields: ['no'] }))],
    ['speaks another version', (socket) => socket.end(Buffer.of(2, 0, 0))],
  ])('when the agent %s', async (_, serve) => {
    const node = layOut('printf "$CNI_COMMAND "; cat; echo note >&2; exit 1');
    if (serve) await node.agent(serve);
    expect(await node.call()).toEqual({ exitCode: 1, stdout: `ADD ${CONFIG}`, stderr: 'note\n' });
  });

  test('when no installer has left a pointer', async () => {
    const node = layOut();
    fs.rmSync(node.file('whereabouts.dir'));
    expect(await node.call()).toMatchObject({ exitCode: 0, stdout: 'direct' });
  });

  test('when a person runs the relay with arguments', async () => {
    const node = layOut('printf "%s," "$@"');
    expect(await output(node.file('whereabouts'), ['--version', 'a b'], { env: {} })).toBe('--version,a b,');
  });
});

test.each([
  ['is silent', () => {}, 'did not answer in time', '300'],
  [
    'stalls while answering',
    (socket) => socket.write(reply().subarray(0, 18)),
    'did not answer in time',
    '300',
  ],
  ['is full', (socket) => socket.end(encodeFrame({ kind: Kind.busy, fields: ['no room'] })), 'no room', ''],
  ['answers nonsense', (socket) => socket.end(encodeFrame({ kind: 99, fields: [] })), 'unreadable', ''],
])('an agent that %s means code 11, and no second attempt', async (_, serve, words, timeoutMs) => {
  const node = layOut();
  await node.agent(serve);
  expectTryLater(await node.call({ env: { WHEREABOUTS_RELAY_TIMEOUT_MS: timeoutMs } }), words);
  expect(node.started()).toEqual([]);
});

describe('a single file that cannot run', () => {
  test.each([
    ['has no loader', '#!/no/such/loader\n'],
    ['lacks a library', '#!/bin/sh\necho "error while loading shared libraries" >&2; exit 127\n'],
    ['is killed half way', '#!/bin/sh\nprintf {; kill -9 $$\n'],
  ])('means code 11 when it %s', async (_, script) => {
    const node = layOut();
    fs.writeFileSync(node.file('whereabouts-direct'), script);
    expectTryLater(
      await node.call({ env: { WHEREABOUTS_RELAY_TIMEOUT_MS: '500' } }),
      'whereabouts-direct cannot run',
    );
  });

  test('is made up for by an agent that comes back', async () => {
    const node = layOut('exit 127');
    const result = node.call();
    await eventually(() => node.started().length === 1, { intervalMs: 10 });
    await node.agent((socket) => socket.end(reply()));
    expect(await result).toMatchObject({ exitCode: 0, stdout: 'agent' });
  });
});

describe('without an agent', () => {
  const UNTIL_RELEASED = 'while [ ! -e release ] && [ -e started ]; do sleep 0.1; done; printf direct';

  test('four single files run at a time, and the other calls wait for a turn, within a limit', async () => {
    const node = layOut(UNTIL_RELEASED);
    const calls = Array.from({ length: 10 }, () => node.call());
    await eventually(() => node.started().length >= 4);
    expectTryLater(await node.call({ env: { WHEREABOUTS_RELAY_TIMEOUT_MS: '500' } }), '4 other calls');
    expect(node.started()).toHaveLength(4);
    fs.writeFileSync(node.file('release'), '');
    expect((await Promise.all(calls)).map((each) => each.stdout)).toEqual(Array(10).fill('direct'));
  });

  test('calls that wait for a turn go to the agent when it returns', async () => {
    const node = layOut(UNTIL_RELEASED);
    const calls = Array.from({ length: 6 }, () => node.call());
    await eventually(() => node.started().length === 4);
    let served = 0;
    await node.agent((socket) => socket.end(reply(), () => served++));
    await eventually(() => served === 2);
    fs.writeFileSync(node.file('release'), '');
    expect((await Promise.all(calls)).filter((each) => each.stdout === 'agent')).toHaveLength(2);
  });

  test('a killed relay takes its single file with it, and frees its turn', async () => {
    const node = layOut(UNTIL_RELEASED);
    const killer = new AbortController();
    const doomed = Array.from({ length: 4 }, () => node.call({ signal: killer.signal }));
    await eventually(() => node.started().length === 4);
    killer.abort();
    // The single files share their relays' standard error, which ends only when they are dead too.
    expect((await Promise.all(doomed)).map((each) => each.exitCode)).toEqual([null, null, null, null]);
    fs.writeFileSync(node.file('release'), '');
    expect((await node.call()).stdout).toBe('direct');
  });
});

describe('log lines', () => {
  async function logTo(node, path) {
    await node.agent((socket) => socket.end(reply({ log: { path, text: 'line\n' } })));
    return node.call();
  }

  test('are appended to a file that others cannot read', async () => {
    const node = layOut();
    await logTo(node, node.file('cni.log'));
    await node.call();
    expect(fs.readFileSync(node.file('cni.log'), 'utf8')).toBe('line\nline\n');
    expect(fs.statSync(node.file('cni.log')).mode & 0o777).toBe(0o640 & ~process.umask());
  });

  test.each(['link', 'pipe', 'missing/cni.log', 'relative'])(
    'that cannot go to %s do not fail the call',
    async (name) => {
      const node = layOut();
      fs.writeFileSync(node.file('target'), '');
      fs.symlinkSync(node.file('target'), node.file('link'));
      await output('mkfifo', [node.file('pipe')]);
      const result = await logTo(node, name === 'relative' ? name : node.file(name));
      expect(result).toEqual({ exitCode: 0, stdout: 'agent', stderr: expect.stringContaining('log_file') });
      expect(fs.readFileSync(node.file('target'), 'utf8')).toBe('');
    },
  );
});
