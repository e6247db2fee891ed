import type { OnReadOpts, Socket } from 'node:net';
import { ResponseReader } from './response-reader.ts';
import type { HttpResponse } from '../transport.ts';

/** Opens a socket, and calls `ready` once it is safe to send credentials on it. */
export type Dial = (onread: OnReadOpts, ready: () => void) => Socket;

/** Reading into a buffer of our own spares Node.js's streams. Each read is copied out at once, so one serves all. */
const READ_BUFFER = Buffer.allocUnsafeSlow(65_536);

interface Pending extends PromiseWithResolvers<HttpResponse> {
  readonly message: string;
  readonly reader: ResponseReader;
  readonly onProgress: () => void;
}

/** One connection, which carries one request at a time and is closed by any failure. */
export class HttpConnection {
  readonly #socket: Socket;
  #ready = false;
  #pending: Pending | undefined;
  #onClose: (() => void) | undefined;

  constructor(dial: Dial, onClose: () => void) {
    this.#onClose = onClose;
    const callback = (length: number): boolean => {
      this.#read((reader) => reader.push(Buffer.from(READ_BUFFER.subarray(0, length))));
      return true;
    };
    this.#socket = dial({ buffer: READ_BUFFER, callback }, () => {
      this.#ready = true;
      if (this.#pending) this.#socket.write(this.#pending.message);
    });
    this.#socket.on('error', (error) => this.close(error));
    this.#socket.on('end', () => {
      this.#read((reader) => reader.end());
      this.close();
    });
    this.#socket.on('close', () => this.close());
    // A request's timer keeps the process alive; an idle connection must not.
    this.#socket.setNoDelay(true).setKeepAlive(true, 1000).unref();
  }

  get open(): boolean {
    return !this.#socket.destroyed;
  }

  send(message: string, onProgress: () => void): Promise<HttpResponse> {
    this.#pending = { ...Promise.withResolvers(), message, onProgress, reader: new ResponseReader() };
    if (this.#ready) this.#socket.write(message);
    return this.#pending.promise;
  }

  close(reason?: unknown): void {
    this.#socket.destroy();
    this.#onClose?.();
    this.#onClose = undefined;
    this.#pending?.reject(reason ?? new Error('the connection was closed before the reply was whole'));
    this.#pending = undefined;
  }

  #read(feed: (reader: ResponseReader) => HttpResponse | undefined): void {
    const pending = this.#pending;
    if (!pending) {
      this.close();
      return;
    }
    pending.onProgress();
    try {
      const response = feed(pending.reader);
      if (!response) return;
      this.#pending = undefined;
      pending.resolve(response);
      if (!pending.reader.reusable) this.close();
    } catch (error) {
      this.close(error);
    }
  }
}
