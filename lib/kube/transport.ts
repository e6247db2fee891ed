export interface HttpRequest {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** Path and query, already escaped. */
  readonly path: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body?: string;
  /** The limit in all, including the wait for a free connection. */
  readonly timeoutMs: number;
  /** The longest silence, once the request has a connection. A reply that keeps coming may take longer. */
  readonly stallMs: number;
  /** Ends the request, also while it still waits for a connection. */
  readonly signal?: AbortSignal;
}

export interface HttpResponse {
  readonly status: number;
  readonly body: string;
  readonly retryAfterMs?: number;
}

export interface Transport {
  /** One exchange with the API server. It rejects when no reply came, so the request may or may not have acted. */
  (request: HttpRequest): Promise<HttpResponse>;
  /** How many of its connections have closed, for any reason, idle ones too. */
  readonly closedConnections?: () => number;
}

/** Time and chance, injected so that the simulation can own them. */
export interface Clock {
  now(): number;
  sleep(ms: number): Promise<void>;
  /** In [0, 1). */
  random(): number;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
  random: () => Math.random(),
};
