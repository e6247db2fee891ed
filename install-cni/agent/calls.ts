import type { Socket } from 'node:net';
import type { Call, Reply } from '../../lib/cni/call.ts';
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
  readonly reason?: string;
  readonly seconds: number;
}

export interface CallDesk {
  readonly accept: (socket: Socket) => void;
  inHand(): number;
  /** Sends every caller whose work has not begun to the single-file plugin. */
  drain(): void;
}

type Handle = (call: Call, signal: AbortSignal) => Promise<Reply>;

/** Serves one call per connection, within the limits. */
export function createCallDesk(handle: Handle, report: (served: Served) => void, limits = LIMITS): CallDesk {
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
    function finish(frame: Frame, result: Served['result'], call?: Call, reason?: string): void {
      const seconds = (performance.now() - startMs) / 1000;
      report({ call, result: callerGone.signal.aborted ? 'abandoned' : result, reason, seconds });
      send(frame);
    }
    const refuse = (result: 'declined' | 'busy', reason: string, call?: Call): void =>
      finish({ kind: Kind[result], fields: [reason] }, result, call, reason);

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
        const failed = reply.exitCode !== 0;
        finish(replyFrame(reply), failed ? 'error' : 'ok', call, failed ? reply.stdout.trim() : undefined);
      } catch (error) {
        const reason = messageOf(error);
        if (error instanceof Declined) refuse('declined', reason, call);
        // It may have written, so the relay must not try again beside it.
        else finish({ kind: Kind.busy, fields: [`the node agent failed: ${reason}`] }, 'error', call, reason);
      } finally {
        calls--;
        waiting.shift()?.();
        socket.off('end', onGone).off('close', onGone);
      }
    }

    function dispatch(frame: Frame): void {
      const call = callOf(frame);
      if (frame.kind === Kind.ping) send({ kind: Kind.ping, fields: [] });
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
