import { bodyText } from '../networking.ts';
import type { HttpResponse } from '../transport.ts';

const MAX_HEAD_BYTES = 65_536;
const NOTHING: Buffer = Buffer.alloc(0);

type Expecting = 'head' | 'body' | 'chunk size' | 'chunk' | 'chunk end' | 'trailer' | 'close' | 'nothing';

/** Reads one HTTP/1.1 response (RFC 9112) as its bytes come. It throws at anything whose framing is in doubt. */
export class ResponseReader {
  #expecting: Expecting = 'head';
  #unread = NOTHING;
  /** What is left of the body or of the chunk. */
  #remaining = 0;
  readonly #body: Buffer[] = [];
  #status = 0;
  #retryAfterMs: number | undefined;
  #encoding: string | undefined;
  #keepsOpen = false;

  /** The response, once it is whole. */
  push(bytes: Buffer): HttpResponse | undefined {
    this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, bytes]) : bytes;
    while (this.#expecting !== 'nothing') if (!this.#advance()) return undefined;
    return this.#response();
  }

  /** The response, if the end of the stream was all that it lacked. */
  end(): HttpResponse | undefined {
    return this.#expecting === 'close' ? this.#response() : undefined;
  }

  /** Whether the connection can take another request. Bytes left over would pass for its answer. */
  get reusable(): boolean {
    return this.#expecting === 'nothing' && this.#keepsOpen && this.#unread.length === 0;
  }

  /** False when it needs more bytes. */
  #advance(): boolean {
    if (this.#expecting === 'body' || this.#expecting === 'chunk' || this.#expecting === 'close') {
      const part = this.#take(Math.min(this.#remaining, this.#unread.length));
      this.#body.push(part);
      this.#remaining -= part.length;
      if (this.#remaining > 0) return false;
      this.#expecting = this.#expecting === 'chunk' ? 'chunk end' : 'nothing';
      return true;
    }
    const text = this.#takeUntil(this.#expecting === 'head' ? '\r\n\r\n' : '\r\n');
    if (text === undefined) return false;
    this.#expecting = this.#expecting === 'head' ? this.#afterHead(text) : this.#afterLine(text);
    return true;
  }

  #afterHead(head: string): Expecting {
    const [, minor, status] = /^HTTP\/1\.([01]) ([1-9]\d\d)(?: |\r|$)/.exec(head) ?? malformed('status line');
    this.#status = Number(status);
    if (this.#status < 200) return 'head';
    const fields = head.toLowerCase();
    this.#retryAfterMs = Number(valueOf(fields, 'retry-after')) * 1000 || undefined;
    this.#encoding = valueOf(fields, 'content-encoding');
    this.#keepsOpen = minor === '1' && !valueOf(fields, 'connection')?.includes('close');
    if (this.#status === 204 || this.#status === 304) return 'nothing';
    return this.#framing(valueOf(fields, 'transfer-encoding'), valueOf(fields, 'content-length'));
  }

  #framing(coding: string | undefined, length: string | undefined): Expecting {
    if (coding !== undefined)
      return coding === 'chunked' && length === undefined ? 'chunk size' : malformed('Transfer-Encoding');
    if (length !== undefined && !/^\d{1,15}$/.test(length)) malformed('Content-Length');
    this.#remaining = Number(length ?? Infinity);
    return length === undefined ? 'close' : 'body';
  }

  #afterLine(line: string): Expecting {
    if (this.#expecting === 'trailer') return line === '' ? 'nothing' : 'trailer';
    if (this.#expecting === 'chunk end') return line === '' ? 'chunk size' : malformed('chunk');
    const [size] = /^[\da-f]{1,12}(?=[ \t]*(?:;|$))/i.exec(line) ?? malformed('chunk size');
    this.#remaining = Number.parseInt(size, 16);
    return this.#remaining > 0 ? 'chunk' : 'trailer';
  }

  #takeUntil(ending: string): string | undefined {
    const at = this.#unread.indexOf(ending, 0, 'latin1');
    if (at >= 0) return this.#take(at + ending.length).toString('latin1', 0, at);
    return this.#unread.length > MAX_HEAD_BYTES ? malformed(this.#expecting) : undefined;
  }

  #take(count: number): Buffer {
    const taken = this.#unread.subarray(0, count);
    this.#unread = this.#unread.subarray(count);
    return taken;
  }

  #response(): HttpResponse {
    return {
      status: this.#status,
      body: bodyText(Buffer.concat(this.#body), this.#encoding),
      retryAfterMs: this.#retryAfterMs,
    };
  }
}

/** A field's value in a head that is in lower case. Repeats are joined with commas. */
function valueOf(fields: string, name: string): string | undefined {
  const [, ...rests] = fields.split(`\r\n${name}:`);
  return rests.length > 0 ? rests.map((rest) => rest.split('\r', 1)[0]?.trim()).join() : undefined;
}

function malformed(part: string): never {
  throw new Error(`the reply is not HTTP/1.1: its ${part} is malformed`);
}
