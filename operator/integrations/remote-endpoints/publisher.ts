import { isApiError } from '../../../lib/kube/api-error.ts';
import { backoffMs } from '../../../lib/kube/budget.ts';
import { ENDPOINT_CONDITIONS } from '../../../lib/records/endpoint-conditions.ts';
import { nameOf } from '../../../lib/records/names.ts';
import { optsOut, type RemoteEndpoint } from '../../../lib/records/remote-endpoint.ts';
import type { OperatorContext } from '../../runtime/context.ts';
import { type EndpointCaches, ServiceEndpoints } from '../common/endpoints/index.ts';
import { findingAbout, findingFor, serviceReporter } from '../common/endpoints/reporter.ts';
import type { Refusal } from '../common/refusal.ts';
import { connector, refusalFor } from './connection.ts';
import { remoteEndpointsOf } from './objects.ts';
import { type Target, VERBS } from './target.ts';

export const NAME = 'remote-endpoints';
/** The queue's only key. One worker does everything, so that a list never overlaps a write. */
const PASS = 'all';
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 15_000;
const LOOK_AGAIN_MS = 2000;

type Link =
  | { readonly kind: 'up'; readonly target: Target }
  | { readonly kind: 'down'; readonly refusal: Refusal; readonly failures: number };

/** Keeps the gateway's namespace up to date, and tells each Service how that goes. */
export class Publisher {
  readonly #context: OperatorContext;
  readonly #caches: EndpointCaches;
  readonly #cluster: string;
  readonly #queue;
  readonly #later;
  readonly #connect;
  readonly #report;
  readonly #endpoints: ServiceEndpoints;
  readonly #gauges;
  /** The Services that the next pass looks at. */
  readonly #due = new Set<string>();
  /** Undefined before the first list. */
  #link: Link | undefined;
  #listAtMs = 0;

  constructor(context: OperatorContext, caches: EndpointCaches, cluster: string) {
    const { counter, gauge } = context.metrics;
    const writes = counter(
      'whereabouts_remote_endpoint_writes_total',
      'Requests that write a RemoteEndpoint.',
      'verb',
    );
    for (const verb of VERBS) writes.inc({ verb }, 0);
    this.#gauges = {
      up: gauge('whereabouts_remote_cluster_up', "1 while the gateway's namespace can be reached, else 0."),
      objects: gauge('whereabouts_remote_endpoints', "This cluster's RemoteEndpoints, as last known."),
    };
    this.#context = context;
    this.#caches = caches;
    this.#cluster = cluster;
    this.#queue = context.queue(NAME, () => this.#pass(), 1);
    this.#later = context.queue(`${NAME}-retry`, (key) => {
      this.#lookAt(key);
      return Promise.resolve();
    });
    this.#connect = connector(context, { cluster, onWrite: (verb) => writes.inc({ verb }) });
    this.#report = serviceReporter(context, caches, {
      condition: ENDPOINT_CONDITIONS[NAME],
      component: 'whereabouts-remote-endpoints',
      metric: 'whereabouts_remote_services',
    });
    this.#endpoints = new ServiceEndpoints(context, NAME, caches, (key) => this.#lookAt(key));
  }

  /** Also without any Service, since one may have gone while no operator ran. */
  start(): void {
    this.#queue.add(PASS);
  }

  #lookAt(key: string): void {
    this.#due.add(key);
    this.#queue.add(PASS);
  }

  async #pass(): Promise<void> {
    await this.#listIfDue();
    const failed = new Map<string, unknown>();
    for (const key of [...this.#due]) {
      this.#due.delete(key);
      await this.#reconcile(key).catch((error: unknown) => failed.set(key, error));
    }
    for (const key of failed.keys()) this.#due.add(key);
    this.#queue.add(PASS, Math.max(this.#listAtMs - this.#context.api.clock.now(), 1));
    if (failed.size > 0) throw failed.values().next().value;
  }

  async #listIfDue(): Promise<void> {
    const { api, flags, log } = this.#context;
    if (api.clock.now() < this.#listAtMs) return;
    let target: Target | undefined;
    try {
      target = await this.#connect();
      for (const key of [...(await target.list()), ...this.#caches.services.keys()]) this.#due.add(key);
    } catch (error) {
      this.#lose(refusalFor(error, target));
      return;
    }
    if (this.#link?.kind === 'down') log.info({ controller: NAME }, `publishing in ${target.title} again`);
    this.#link = { kind: 'up', target };
    this.#listAtMs = api.clock.now() + flags.reconcileIntervalMs;
    this.#gauges.up.set(1);
    this.#gauges.objects.set(target.size);
  }

  /** Nothing is written until a list has shown what the other side has. */
  #lose(refusal: Refusal): void {
    const { api, flags, log } = this.#context;
    const old = this.#link?.kind === 'down' ? this.#link : undefined;
    const failures = (old?.failures ?? 0) + 1;
    if (refusal.reason !== old?.refusal.reason) log.warn({ controller: NAME }, refusal.message);
    this.#link = { kind: 'down', refusal, failures };
    const longestMs = Math.min(flags.reconcileIntervalMs, LONGEST_RETRY_MS);
    this.#listAtMs = api.clock.now() + backoffMs(api.clock, failures, FIRST_RETRY_MS, longestMs);
    this.#gauges.up.set(0);
    for (const key of this.#caches.services.keys()) this.#lookAt(key);
  }

  async #reconcile(key: string): Promise<void> {
    const found = await this.#endpoints.of(key);
    const answer = found && !optsOut(found.service) ? found : undefined;
    const link = this.#link;
    if (link?.kind !== 'up') return this.#report(key, answer && link && findingAbout(link.refusal));
    const wanted = answer && remoteEndpointsOf(this.#cluster, nameOf(answer.service), answer.endpoints);
    const refusal = await this.#publish(link.target, key, wanted ?? new Map());
    const published = `The ready endpoints are in ${link.target.title}`;
    await this.#report(key, answer && (refusal ? findingAbout(refusal) : findingFor(answer, published)));
  }

  /** What is refused is tried again after the next list. */
  async #publish(target: Target, key: string, wanted: ReadonlyMap<string, RemoteEndpoint>) {
    try {
      if ((await target.publish(key, wanted)) === 'waiting') this.#later.add(key, LOOK_AGAIN_MS);
      return undefined;
    } catch (error) {
      const refusal = refusalFor(error, target);
      this.#context.log.warn({ controller: NAME, key }, refusal.message);
      if (isApiError(error, 'unavailable')) {
        this.#later.add(key, LOOK_AGAIN_MS);
        // Writes alone can fail, as behind a broken webhook. Then the other Services are none the worse.
        await target.probe().catch(() => this.#lose(refusal));
      }
      return refusal;
    } finally {
      this.#gauges.objects.set(target.size);
    }
  }
}
