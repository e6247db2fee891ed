/**
 * What the relay and the node agent say to each other: one frame each way on a unix socket.
 *
 *   frame = version (1 byte), kind (1 byte), length of the fields (4 bytes), fields
 *   field = length (4 bytes), UTF-8 text
 *
 * Lengths are big-endian. The version byte is all that a later format must keep.
 * The relay is compiled from this file too, so it stays within what scriptc accepts.
 */
import type { Call, Reply } from './call.ts';

export const FRAME_VERSION = 1;
export const MAX_FRAME_BYTES = 4 * 1024 * 1024;
const HEADER_BYTES = 6;
const LENGTH_BYTES = 4;
const MAX_FIELDS = 8192;

export const Kind = {
  /** Standard input, then the name and the value of each variable. */
  call: 1,
  /** Exit status, standard output, standard error, log path, log text. */
  reply: 2,
  /** The agent wrote nothing, and the single-file plugin should answer. One field: why. */
  declined: 3,
  /** The agent has no room. One field: why. */
  busy: 4,
  /** No fields; the agent sends it back. */
  ping: 5,
} as const;

export interface Frame {
  readonly kind: number;
  readonly fields: string[];
}

export type Decoded =
  | { readonly status: 'complete'; readonly frame: Frame }
  | { readonly status: 'partial'; readonly neededBytes: number }
  | { readonly status: 'foreign'; readonly reason: string }
  | { readonly status: 'invalid'; readonly reason: string };

export function encodeFrame(frame: Frame): Buffer {
  let length = 0;
  for (const field of frame.fields) length += LENGTH_BYTES + Buffer.byteLength(field);
  const bytes = Buffer.alloc(HEADER_BYTES + length);
  bytes.writeUInt8(FRAME_VERSION, 0);
  bytes.writeUInt8(frame.kind, 1);
  bytes.writeUInt32BE(length, 2);
  let at = HEADER_BYTES;
  for (const field of frame.fields) {
    const text = Buffer.from(field);
    bytes.writeUInt32BE(text.length, at);
    bytes.set(text, at + LENGTH_BYTES);
    at += LENGTH_BYTES + text.length;
  }
  return bytes;
}

/** The frame at the start of the bytes received so far. */
export function decodeFrame(bytes: Buffer): Decoded {
  if (bytes.length > 0 && bytes.readUInt8(0) !== FRAME_VERSION) {
    return { status: 'foreign', reason: `frame version ${bytes.readUInt8(0)} is not ${FRAME_VERSION}` };
  }
  if (bytes.length < HEADER_BYTES) return { status: 'partial', neededBytes: HEADER_BYTES };
  const end = HEADER_BYTES + bytes.readUInt32BE(2);
  if (end > MAX_FRAME_BYTES) {
    return { status: 'invalid', reason: `a frame of ${end} bytes is over the limit of ${MAX_FRAME_BYTES}` };
  }
  if (bytes.length < end) return { status: 'partial', neededBytes: end };

  const fields: string[] = [];
  let at = HEADER_BYTES;
  while (at < end) {
    if (fields.length === MAX_FIELDS) {
      return { status: 'invalid', reason: `a frame has more than ${MAX_FIELDS} fields` };
    }
    const start = at + LENGTH_BYTES;
    at = start > end ? start : start + bytes.readUInt32BE(at);
    if (at > end) return { status: 'invalid', reason: 'a field runs past the end of its frame' };
    fields.push(bytes.subarray(start, at).toString('utf8'));
  }
  return { status: 'complete', frame: { kind: bytes.readUInt8(1), fields } };
}

export function callFrame(call: Call): Frame {
  const fields = [call.stdin];
  for (const name of Object.keys(call.env)) {
    const value = call.env[name];
    if (value !== undefined) fields.push(name, value);
  }
  return { kind: Kind.call, fields };
}

export function callOf(frame: Frame): Call | undefined {
  const fields = frame.fields;
  if (frame.kind !== Kind.call || fields.length % 2 !== 1) return undefined;
  const env: Record<string, string | undefined> = {};
  for (let at = 1; at < fields.length; at += 2) env[fields[at] ?? ''] = fields[at + 1];
  return { env, stdin: fields[0] ?? '' };
}

export function replyFrame(reply: Reply): Frame {
  const fields = [String(reply.exitCode), reply.stdout, reply.stderr];
  if (reply.log !== undefined) fields.push(reply.log.path, reply.log.text);
  return { kind: Kind.reply, fields };
}

export function replyOf(frame: Frame): Reply | undefined {
  const fields = frame.fields;
  if (frame.kind !== Kind.reply || (fields.length !== 3 && fields.length !== 5)) return undefined;
  const exitCode = Number(fields[0] ?? '');
  if (!Number.isInteger(exitCode) || exitCode < 0 || exitCode > 255 || fields[0] === '') return undefined;
  const stdout = fields[1] ?? '';
  const stderr = fields[2] ?? '';
  if (fields.length === 3) return { exitCode, stdout, stderr };
  return { exitCode, stdout, stderr, log: { path: fields[3] ?? '', text: fields[4] ?? '' } };
}
