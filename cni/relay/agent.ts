import type { Reply } from '../../lib/cni/call.ts';
import { decodeFrame, Kind, replyOf, type Frame } from '../../lib/cni/frame.ts';
import { MAX_SOCKET_PATH_BYTES, SOCKET_FILE } from '../../lib/cni/node-files.ts';
import { close, connectUnix, O_RDONLY, open, readSome, sendAll, setSocketTimeout } from './libc.ts';

export type Outcome =
  | { readonly kind: 'answered'; readonly reply: Reply }
  /** Absent or dead: nothing is working on the call. */
  | { readonly kind: 'gone' }
  /** It wrote nothing, and would decline again. */
  | { readonly kind: 'declined' }
  /** It may still be working on the call, or has no room: no second attempt may start. */
  | { readonly kind: 'later'; readonly reason: string };

/** A path to the agent's socket that fits in a socket address, however deep its directory is. */
export function socketPathIn(dir: string): string {
  const path = `${dir}/${SOCKET_FILE}`;
  if (Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES) return path;
  return `/proc/self/fd/${open(dir, O_RDONLY, 0)}/${SOCKET_FILE}`;
}

/** Only its length tells a refused connect from one that timed out, so even the last one gets time. */
const LEAST_CONNECT_MS = 500;

const SILENT: Outcome = {
  kind: 'later',
  reason: 'the node agent did not answer in time; see the log of the whereabouts pod on this node',
};

export function askAgent(socketPath: string, request: Buffer, deadlineMs: number): Outcome {
  const connectByMs = Math.max(deadlineMs, performance.now() + LEAST_CONNECT_MS);
  const fd = connectUnix(socketPath, connectByMs - performance.now());
  if (fd < 0) return performance.now() < connectByMs ? { kind: 'gone' } : SILENT;
  // After a failed send the read tells what happened: an early refusal, a death, or silence.
  // The sending side stays open, because its end is how the agent learns that the caller has gone.
  sendAll(fd, request);
  const outcome = receive(fd, deadlineMs);
  close(fd);
  return outcome;
}

function receive(fd: number, deadlineMs: number): Outcome {
  let received: Buffer = Buffer.alloc(0);
  while (performance.now() < deadlineMs) {
    setSocketTimeout(fd, deadlineMs - performance.now());
    const chunk = readSome(fd);
    // Only the end of the stream proves a death. A reset is reported once, and the end follows it.
    if (chunk === undefined) continue;
    if (chunk.length === 0) return { kind: 'gone' };
    received = Buffer.concat([received, chunk]);
    const decoded = decodeFrame(received);
    if (decoded.status === 'complete') return outcomeOf(decoded.frame);
    // An agent that speaks another version cannot have understood the call.
    if (decoded.status === 'foreign') return { kind: 'declined' };
    if (decoded.status === 'invalid') return garbled(decoded.reason);
  }
  return SILENT;
}

function outcomeOf(frame: Frame): Outcome {
  if (frame.kind === Kind.declined) return { kind: 'declined' };
  if (frame.kind === Kind.busy) return { kind: 'later', reason: frame.fields.join(' ') };
  const reply = replyOf(frame);
  return reply === undefined ? garbled('not a reply') : { kind: 'answered', reply };
}

function garbled(why: string): Outcome {
  return {
    kind: 'later',
    reason: `the node agent's answer is unreadable (${why}); restart the whereabouts pod on this node`,
  };
}
