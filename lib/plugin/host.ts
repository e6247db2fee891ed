import type { Context } from '../ipam/context.ts';

/** The node, as the process that serves a call sees it. Paths in a config are the host's; the agent is in a container. */
export interface Host {
  /** The host's `whereabouts.d`. */
  readonly installedDir?: string;
  /** Where this process finds a file of the host. Throws `Declined` when it cannot see it. */
  localPath(hostPath: string): string;
  hostname(): string;
  /** Hears of each write to the journal in that local directory, with the error if it failed. */
  wroteJournal?(directory: string, failure?: unknown): void;
  /** What this process watches through that kubeconfig of the host. */
  watches?(kubeconfig: string): Pick<Context, 'watchedPods' | 'watchedPools'> | undefined;
}

/** This process cannot serve the call, and has written nothing for it. */
export class Declined extends Error {}
