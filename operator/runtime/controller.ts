import type { CacheName, Caches } from '../caches.ts';
import type { OperatorContext } from './context.ts';

export interface Controller<Name extends CacheName = CacheName> {
  readonly name: string;
  readonly caches: readonly Name[];
  /** Those of them that may still be loading when it starts. */
  readonly startsWithout?: readonly NoInfer<Name>[];
  /** Called once the other caches have synced, and again after a failure. It sets its work going, and returns. */
  readonly start: (context: OperatorContext, caches: Caches<Name>) => void | Promise<void>;
}

/** Infers the type of what `start` is handed from the names in `caches`. */
export const defineController = <Name extends CacheName>(controller: Controller<Name>) => controller;
