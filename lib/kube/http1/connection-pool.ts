import { connect as connectTcp } from 'node:net';
import { connect as connectTls, createSecureContext } from 'node:tls';
import type { Access } from '../credentials.ts';
import { type Dial, HttpConnection } from './connection.ts';
import { bareHost, MAX_CONNECTIONS, serverNameOf, TimeoutError, trustFor } from '../networking.ts';
import type { HttpRequest, HttpResponse } from '../transport.ts';

/** The connections to one server under one set of certificates. */
export class ConnectionPool {
  readonly #connect: () => HttpConnection;
  readonly #idle: HttpConnection[] = [];
  readonly #waiting = new Set<() => void>();
  #busy = 0;
  #retired = false;

  constructor(url: URL, tls: Access['tls'], onClose: () => void) {
    const dial = dialer(url, tls);
    this.#connect = () => new HttpConnection(dial, onClose);
  }

  async send(message: string, { timeoutMs, stallMs }: HttpRequest): Promise<HttpResponse> {
    let leftMs = timeoutMs;
    if (this.#busy < MAX_CONNECTIONS) this.#busy++;
    else leftMs -= await this.#awaitSlot(timeoutMs);
    try {
      if (leftMs <= 0) throw new Error('ran out of time while waiting for a connection');
      return await this.#exchange(message, stallMs, leftMs);
    } finally {
      const [next] = this.#waiting;
      if (next) next();
      else this.#busy--;
    }
  }

  /** Lets the requests in hand finish, and keeps no connection. */
  retire(): void {
    this.#retired = true;
    this.#closeIdle();
  }

  async #exchange(message: string, stallMs: number, leftMs: number): Promise<HttpResponse> {
    let idle = this.#idle.pop();
    while (idle && !idle.open) idle = this.#idle.pop();
    const connection = idle ?? this.#connect();
    const giveUp = (waitedMs: number): void => {
      connection.close(new TimeoutError(waitedMs));
      // When a server vanishes without a word, its idle connections are as dead as this one.
      this.#closeIdle();
    };
    const deadline = setTimeout(giveUp, leftMs, leftMs);
    const silence = setTimeout(giveUp, stallMs, stallMs);
    try {
      return await connection.send(message, () => silence.refresh());
    } finally {
      clearTimeout(silence);
      clearTimeout(deadline);
      if (this.#retired) connection.close();
      else if (connection.open) this.#idle.push(connection);
    }
  }

  /** Resolves with the time that it waited. */
  #awaitSlot(limitMs: number): Promise<number> {
    const startedMs = Date.now();
    return new Promise((resolve, reject) => {
      const begin = (): void => {
        this.#waiting.delete(begin);
        clearTimeout(timer);
        resolve(Date.now() - startedMs);
      };
      const timer = setTimeout(() => {
        this.#waiting.delete(begin);
        reject(new TimeoutError(limitMs));
      }, limitMs);
      this.#waiting.add(begin);
    });
  }

  #closeIdle(): void {
    for (const connection of this.#idle.splice(0)) connection.close();
  }
}

function dialer(url: URL, tls: Access['tls']): Dial {
  const host = bareHost(url);
  if (url.protocol === 'http:')
    return (onread, ready) => connectTcp({ host, port: Number(url.port || 80), onread }, ready);
  const options = {
    host,
    port: Number(url.port || 443),
    servername: tls.servername ?? serverNameOf(url),
    rejectUnauthorized: tls.rejectUnauthorized,
    secureContext: createSecureContext({ ...tls, ...trustFor(tls) }),
  };
  return (onread, ready) => connectTls({ ...options, ...{ onread } }, ready);
}
