import type { Socket } from 'node:net';
import type { Call, Reply } from '../../lib/cni/call.ts';
import { Code } from '../../lib/cni/error.ts';
import { callOf, decodeFrame, encodeFrame, Kind, replyFrame, type Frame } from '../../lib/cni/frame.ts';
import { Declined } from '../../lib/plugin/host.ts';
import { messageOf } from '../../lib/unknown.ts';

export interface Limits {
  /** Calls in hand: being worked on, or waiting for that. */
  readonly calls: number;
  /** Calls being worked on. Each takes far more memory than one that waits. */
  readonly working: number;
  /** The size of all requests being received or worked on. */
  readonly bytes: number;
  /** How long a caller may keep the agent waiting for its request, or leave the reply unread. */
  readonly stallMs: number;
}
export const LIMITS: Limits = { calls: 4096, working: 256, bytes: 32 * 1024 * 1024, stallMs: 30_000 };

/** How one call ended. */
export interface Served {
  /** Undefined when the request was not understood. */
  readonly call?: Call;
  readonly result: 'ok' | 'error' | 'declined' | 'busy' | 'abandoned';
  /** The CNI error code that the runtime gets. */
  readonly code?: number;
  readonly reason?: string;
  readonly seconds: number;
}

export interface CallDesk {
  readonly accept: (socket: Socket) => void;
  inHand(): number;
  /** Sends every caller whose work has not begun to the single-file plugin. */
  drain(): void;
}

interface Handlers {
  readonly handle: (call: Call, signal: AbortSignal) => Promise<Reply>;
  /** From the fields of a ping to those of its answer. Never rejects. */
  readonly answerPing: (fields: readonly string[]) => Promise<string[]>;
  readonly report?: (served: Served) => void;
}

type Outcome = Omit<Served, 'seconds'>;

function outcomeOf(call: Call, { exitCode, stdout }: Reply): Outcome {
  if (exitCode === 0) return { call, result: 'ok' };
  const { code, msg } = JSON.parse(stdout) as { code: number; msg: string };
  return { call, result: 'error', code, reason: msg };
}

/** Serves one call per connection, within the limits. */
export function createCallDesk({ handle, answerPing, report }: Handlers, limits = LIMITS): CallDesk {
  const receiving = new Set<Socket>();
  const waiting: (() => void)[] = [];
  let calls = 0;
  let heldBytes = 0;
  let draining = false;

  function accept(socket: Socket): void {
    const startMs = performance.now();
    const callerGone = new AbortController();
    let chunks: Buffer[] = [];
    let size = 0;
    let neededBytes = 1;

    function send(frame: Frame): void {
      receiving.delete(socket);
      if (!socket.writable) return;
      socket.setTimeout(limits.stallMs);
      socket.end(encodeFrame(frame), () => socket.destroy());
    }
    function finish(frame: Frame, outcome: Outcome): void {
      const seconds = (performance.now() - startMs) / 1000;
      report?.({ ...outcome, ...(callerGone.signal.aborted && { result: 'abandoned' }), seconds });
      send(frame);
    }
    function refuse(result: 'declined' | 'busy', reason: string, call?: Call): void {
      const code = result === 'busy' ? Code.tryLater : undefined;
      finish({ kind: Kind[result], fields: [reason] }, { call, result, code, reason });
    }

    async function work(call: Call): Promise<void> {
      calls++;
      receiving.delete(socket);
      socket.setTimeout(0);
      const onGone = (): void => callerGone.abort();
      socket.once('end', onGone).once('close', onGone);
      try {
        if (calls > limits.working) await new Promise<void>((begin) => waiting.push(begin));
        callerGone.signal.throwIfAborted();
        const reply = await handle(call, callerGone.signal);
        finish(replyFrame(reply), outcomeOf(call, reply));
      } catch (error) {
        const reason = messageOf(error);
        if (error instanceof Declined) refuse('declined', reason, call);
        // It may have written, so the relay must not try again beside it.
        else
          finish(
            { kind: Kind.busy, fields: [`the node agent failed: ${reason}`] },
            { call, result: 'error', code: Code.tryLater, reason },
          );
      } finally {
        calls--;
        waiting.shift()?.();
        socket.off('end', onGone).off('close', onGone);
      }
    }

    async function pong({ fields }: Frame): Promise<void> {
      send({ kind: Kind.ping, fields: await answerPing(fields) });
    }

    function dispatch(frame: Frame): void {
      const call = callOf(frame);
      if (frame.kind === Kind.ping) void pong(frame);
      else if (!call) refuse('declined', `a frame of kind ${frame.kind} is not a call`);
      else if (calls < limits.calls) void work(call);
      else refuse('busy', `the node agent already has ${limits.calls} calls in hand; try again later`, call);
    }

    function receive(chunk: Buffer): void {
      if (!receiving.has(socket)) return;
      chunks.push(chunk);
      size += chunk.length;
      heldBytes += chunk.length;
      if (heldBytes > limits.bytes) {
        refuse('busy', `the node agent already holds ${limits.bytes} bytes of requests; try again later`);
        return;
      }
      if (size < neededBytes) return;
      const decoded = decodeFrame(chunks.length === 1 ? chunk : Buffer.concat(chunks));
      if (decoded.status === 'partial') {
        neededBytes = decoded.neededBytes;
        return;
      }
      chunks = [];
      if (decoded.status === 'complete') dispatch(decoded.frame);
      else refuse('declined', decoded.reason);
    }

    receiving.add(socket);
    socket.setTimeout(limits.stallMs).on('timeout', () => socket.destroy());
    socket.on('data', receive).on('error', () => socket.destroy());
    socket.on('close', () => {
      receiving.delete(socket);
      heldBytes -= size;
    });
    if (draining) socket.destroy();
  }

  return {
    accept,
    inHand: () => calls,
    drain() {
      draining = true;
      for (const socket of receiving) socket.destroy();
    },
  };
}
