import type { Controller } from '../runtime/controller.ts';

/** An integration is a controller in a folder of its own here, which runs only when named. There is none yet. */
const INTEGRATIONS: readonly Controller[] = [];

export const integrationsNamed = (names: readonly string[]): Controller[] =>
  INTEGRATIONS.filter(({ name }) => names.includes(name));
