import { join } from 'node:path';
import { KUBECONFIG_FILE } from '../lib/cni/node-files.ts';
import type { Logger } from '../lib/log.ts';
import type { Connections } from '../lib/plugin/connections.ts';
import { messageOf } from '../lib/unknown.ts';
import { ApiCheck } from './api-check.ts';
import { DiskHealth } from './disk-health.ts';
import { podIdentity } from './check.ts';
import type { Settings } from './settings.ts';

/** What a running installer tells its readiness probe. */
export class Health {
  readonly disk: DiskHealth;
  readonly #api: ApiCheck;
  readonly #identity: string;
  readonly #log: Logger;
  #apiProblem: string | undefined;

  constructor(settings: Settings, connections: Connections, log: Logger) {
    this.disk = new DiskHealth(log);
    this.#api = new ApiCheck(() => connections.open(join(settings.configDir, KUBECONFIG_FILE)));
    this.#identity = podIdentity(settings);
    this.#log = log;
  }

  callFailed(): void {
    this.#api.reset();
  }

  /** For this pod's probe: its identity, then each problem. For any other ping: nothing. */
  async answer([identity]: readonly string[]): Promise<string[]> {
    if (identity !== this.#identity) return [];
    const problem = await this.#api.run().then(() => undefined, messageOf);
    if (problem !== this.#apiProblem) {
      if (problem) this.#log.error({ problem }, 'cannot use the API server');
      else this.#log.info('the API server can be used again');
    }
    this.#apiProblem = problem;
    return [identity, ...(problem ? [problem] : []), ...this.disk.problems()];
  }
}
