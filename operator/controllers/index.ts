import type { Controller } from '../runtime/controller.ts';
import { addressPools } from './address-pools/controller.ts';
import { cleanup } from './cleanup/controller.ts';
import { history } from './history/controller.ts';
import { slices } from './slices/controller.ts';

/** These always run on the leader. */
export const CONTROLLERS: readonly Controller[] = [cleanup, slices, addressPools, history];
