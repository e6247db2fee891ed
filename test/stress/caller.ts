// A small process that executes a node's plugin. Spawning blocks its caller, and for longer the more memory that has,
// so from the main process it would hold up the proxy.
import { fork } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import type { Json } from '../harness/client.ts';
import { callPlugin, type PluginCall } from '../harness/plugin.ts';

/** Gives a function that calls `binary`, and kills it if it has not ended after `limitMs`. */
export function startCaller(binary: string) {
  const child = fork(import.meta.filename, [binary], { execArgv: ['--max-semi-space-size=1'] });
  const replies = new EventEmitter().setMaxListeners(0);
  child.on('message', ({ id, reply }: Json) => replies.emit(id, reply));
  child.on('exit', (code) => replies.emit('error', new Error(`the caller of ${binary} exited with ${code}`)));
  let calls = 0;
  return async (call: PluginCall, limitMs: number): ReturnType<typeof callPlugin> => {
    const id = String(calls++);
    child.send({ id, call, limitMs });
    return (await once(replies, id))[0];
  };
}

if (import.meta.main) {
  process.on('disconnect', () => process.exit());
  process.on('message', async ({ id, call, limitMs }: Json) => {
    const reply = await callPlugin(process.argv[2], { ...call, signal: AbortSignal.timeout(limitMs) });
    process.send!({ id, reply });
  });
}
