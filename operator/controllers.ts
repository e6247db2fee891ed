import { startCleanup } from './controllers/cleanup/controller.ts';
import type { OperatorContext } from './runtime/context.ts';
import { startSlices } from './controllers/slices/controller.ts';

/** Each is started once in every term of leadership. */
export const CONTROLLERS: readonly ((context: OperatorContext) => void | Promise<void>)[] = [
  startCleanup,
  startSlices,
];
