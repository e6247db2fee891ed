import type { Runtime } from './context.ts';
import type { Controller } from './controller.ts';
import type { Term } from './leader-election.ts';
import { Scope } from './scope.ts';
import { supervisor } from './supervisor.ts';

/** Runs the controllers and their caches while this replica leads. */
export function controllerManager(runtime: Runtime, controllers: readonly Controller[]) {
  let current: { term: Term; scope: Scope } | undefined;
  let rolledBackAtMs: number | undefined;

  function lead(term: Term): void {
    const scope = new Scope(term);
    current = { term, scope };
    controllers.forEach(supervisor(runtime, scope, { rolledBackAtMs, onRollback }));
    scope.defer(() => (current = undefined));
  }

  /** Nothing that a controller remembers can be trusted after a restore, so all start again with nothing. */
  function onRollback(evidence: string): void {
    runtime.log.warn({ evidence }, 'resource versions went back, as after an etcd restore: listing again');
    rolledBackAtMs = Date.now();
    if (!current) return;
    const { term, scope } = current;
    scope.end();
    lead(term);
  }

  return { lead, onRollback, leads: () => current?.term.holds() ?? false };
}
