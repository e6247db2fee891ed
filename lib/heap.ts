import { setFlagsFromString } from 'node:v8';

/**
 * V8 trades memory for speed as if it had the machine to itself, but the agent and the operator live under
 * limits, and the command line reads whole clusters. The flags are set here, not in the executable, whose stored code for the plugin is only good under the
 * defaults.
 */
export function keepMemorySmall(): void {
  // A burst would grow the young generation to over 100 MiB.
  setFlagsFromString('--semi-space-growth-factor=1');
  // Garbage may otherwise reach three times what is live before it is collected.
  setFlagsFromString('--heap-growing-percent=20');
  // The top-tier compiler costs 6 MiB, and as much processor time as it saves.
  setFlagsFromString('--no-turbofan');
}

/** For a program that mostly waits. The other optimising compiler keeps 14 MiB to save a tenth of the processor time. */
export function neverOptimise(): void {
  setFlagsFromString('--no-maglev');
}
