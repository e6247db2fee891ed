import { GraceTracker } from '../../lib/cleanup/grace.ts';
import { DEFAULT_POLICY } from '../../lib/cleanup/verdict.ts';
import { ApiError } from '../../lib/kube/api-error.ts';
import { Api } from '../../lib/kube/api.ts';
import { NAMESPACE } from './cluster.ts';
import { sweep } from './sweep.ts';
import { Process, type Wire } from './wire.ts';

/** One replica of the operator. There is no election: two may sweep at once, as around a change of leader. */
export class Operator {
  readonly #wire: Wire;
  readonly #name: string;
  readonly #count: (event: string) => void;
  #current: { process: Process; grace: GraceTracker } | undefined;
  #starts = 0;
  /** When the last of the waits that its last sweep found will end. */
  waitsEndMs = 0;

  constructor(wire: Wire, name: string, count: (event: string) => void) {
    this.#wire = wire;
    this.#name = name;
    this.#count = count;
  }

  /** Whether the sweep changed anything. */
  async sweep(): Promise<boolean> {
    const { scheduler } = this.#wire;
    if (!this.#current?.process.alive)
      this.#current = {
        process: new Process(this.#wire, 'operator', `${this.#name}.${++this.#starts}`),
        grace: new GraceTracker(),
      };
    const { process, grace } = this.#current;
    const api = new Api(process.transport, process.clock);
    const swept = sweep(api, NAMESPACE, { policy: DEFAULT_POLICY, grace }).catch((error) =>
      error instanceof ApiError ? [] : Promise.reject(error),
    );
    const outcomes = (await Promise.race([swept, process.died])) ?? [];
    for (const { finding, result, error } of outcomes) {
      if (error instanceof Error && !(error instanceof ApiError)) scheduler.fail('crash', error.stack!);
      if (finding.kind !== 'malformed') scheduler.log(process.name, `${result}: ${finding.message}`);
      if (result === 'repaired') this.#count(`repaired ${finding.kind}`);
    }
    this.waitsEndMs = Math.max(0, ...outcomes.map(({ finding }) => finding.gracePeriod?.dueMs ?? 0));
    return outcomes.some(({ result }) => result === 'repaired');
  }
}
