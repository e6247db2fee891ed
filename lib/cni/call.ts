/** One execution of the plugin, as the runtime made it. */
export interface Call {
  readonly env: Readonly<Record<string, string | undefined>>;
  readonly stdin: string;
}

/** What that execution must leave behind. */
export interface Reply {
  readonly exitCode: number;
  readonly stdout: string;
  readonly stderr: string;
  /** Log lines to append to a file of the host. */
  readonly log?: { readonly path: string; readonly text: string };
}

/** One interface of one sandbox. */
export interface Attachment {
  readonly containerId: string;
  readonly ifName: string;
  readonly pod?: PodIdentity;
}

export interface PodIdentity {
  readonly namespace: string;
  readonly name: string;
  readonly uid?: string;
}
