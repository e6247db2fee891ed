import { isApiError } from '../../lib/kube/api-error.ts';
import type { Api } from '../../lib/kube/api.ts';
import type { Logger } from '../../lib/log.ts';
import { CONFIGURATIONS, type WebhookConfiguration } from '../../lib/records/webhook-configuration.ts';
import { messageOf } from '../../lib/unknown.ts';
import type { Flags } from '../flags.ts';
import { repeat } from '../runtime/repeat.ts';
import { bundlesIn, withAuthorities } from './ca-bundle.ts';
import { isSignedBy, type KeyPair } from '../../lib/pem.ts';
import { type Certificates, ensureSecret, readCertificateDir } from './secret.ts';

const SHORTEST_ROUND_MS = 500;
const LONGEST_ROUND_MS = 10_000;
/** Rounds in which every API server learns of a new authority, before its certificate is served. */
const ROUNDS_TO_TRUST = 3;
/** Rounds in which every replica changes to that certificate, before the old authority is dropped. */
const ROUNDS_TO_DROP = 20;

export interface RotatorOptions {
  readonly api: Api;
  readonly flags: Flags;
  readonly log: Logger;
  readonly stop: AbortSignal;
  readonly serve: (pair: KeyPair) => void;
}

/**
 * Keeps the Secret and the `caBundle` current, and one replica's certificate trusted. Every replica runs one, leading
 * or not: a new one must become ready while an old one still leads. It polls, so it needs no right to list Secrets.
 */
export class CertificateRotator {
  readonly #options: RotatorOptions;
  #served: KeyPair | undefined;
  /** For how many rounds the `caBundle` has held these authorities. */
  #trusted = { authorities: '', rounds: 0 };
  #lastProblem = '';

  constructor(options: RotatorOptions) {
    this.#options = options;
  }

  run(): Promise<void> {
    const { flags, stop } = this.#options;
    const roundMs = Math.min(Math.max(flags.reconcileIntervalMs, SHORTEST_ROUND_MS), LONGEST_ROUND_MS);
    return repeat(stop, async () => {
      await this.#round().catch((error: unknown) => this.#report(messageOf(error)));
      return this.#served ? roundMs : Math.min(roundMs, 1000);
    });
  }

  async #round(): Promise<void> {
    const { api, flags } = this.#options;
    // Before the Secret: an authority that another replica has published is then not taken for an old one.
    const [read] = await Promise.allSettled([api.get(CONFIGURATIONS, undefined, flags.webhookConfigName)]);
    const certificates = await this.#certificates();
    let mayChange = true;
    try {
      if (read.status === 'rejected') throw read.reason;
      if (read.value) mayChange = await this.#publish(read.value, certificates);
      this.#report(read.value ? '' : `waiting for ValidatingWebhookConfiguration ${flags.webhookConfigName}`);
    } catch (error) {
      // After a refusal someone else keeps the `caBundle`, and to hold on to a certificate would let it expire.
      mayChange = isApiError(error, 'refused');
      this.#report(messageOf(error));
    }
    if (mayChange || !this.#served) this.#serve(certificates.serving);
  }

  /** Gives whether it is time to change to the Secret's certificate. */
  async #publish(found: WebhookConfiguration, { serving, authorities }: Certificates): Promise<boolean> {
    const trusts = (pair: KeyPair | undefined): boolean =>
      pair !== undefined && bundlesIn(found).every((bundle) => isSignedBy(pair, bundle));
    const seen = authorities.join('');
    const rounds = seen === this.#trusted.authorities && trusts(serving) ? this.#trusted.rounds + 1 : 0;
    this.#trusted = { authorities: seen, rounds };
    const wanted = withAuthorities(found, authorities, rounds < ROUNDS_TO_DROP ? 'keep' : 'drop');
    // A conflict is most likely another replica's identical write. The next round will see.
    if (wanted) await this.#options.api.update(CONFIGURATIONS, wanted);
    return rounds >= ROUNDS_TO_TRUST || !trusts(this.#served);
  }

  async #certificates(): Promise<Certificates> {
    const { api, flags } = this.#options;
    const { namespace, webhookSecretName: name, webhookServiceName, certDir } = flags;
    try {
      return await ensureSecret(api, { namespace, name, host: `${webhookServiceName}.${namespace}.svc` });
    } catch (error) {
      if (!isApiError(error, 'refused', 'rejected')) throw error;
      const mounted = await readCertificateDir(certDir);
      if (mounted) return mounted;
      const remedy = `or put tls.crt and tls.key in ${certDir}, or turn the webhooks off with --webhook-port=0`;
      throw new Error(`${error.message}, ${remedy}`, { cause: error });
    }
  }

  #serve(pair: KeyPair): void {
    if (pair.cert === this.#served?.cert) return;
    this.#options.serve(pair);
    this.#served = pair;
    this.#options.log.info({ expires: pair.leaf.validToDate }, 'serving a webhook certificate');
  }

  #report(problem: string): void {
    if (problem && problem !== this.#lastProblem) this.#options.log.warn(problem);
    this.#lastProblem = problem;
  }
}
