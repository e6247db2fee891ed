import type { CacheName, Caches } from '../caches.ts';
import type { OperatorContext } from './context.ts';
import type { CachesOf, CacheSpecs } from './watch-cache.ts';

export interface Controller<Name extends CacheName = CacheName, More = CacheSpecs> {
  readonly name: string;
  readonly caches: readonly Name[];
  /** Caches that only integrations need. Controllers that name the same spec share one watch. */
  readonly moreCaches?: More;
  /** Those of `caches` that may still be loading when it starts. */
  readonly startsWithout?: readonly NoInfer<Name>[];
  /** Called once the other caches have synced, and again after a failure. It sets its work going, and returns. */
  readonly start: (context: OperatorContext, caches: Caches<Name> & CachesOf<More>) => void | Promise<void>;
}

/** Infers the type of what `start` is handed from `caches` and `moreCaches`. */
export const defineController = <Name extends CacheName, More extends CacheSpecs>(
  controller: Controller<Name, More>,
) => controller as unknown as Controller;
