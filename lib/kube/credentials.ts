/** What one request needs. It is asked for each time, because tokens and certificates are renewed. */
export interface Access {
  readonly server: string;
  readonly proxyUrl?: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly tls: {
    readonly ca?: string;
    readonly cert?: string;
    readonly key?: string;
    readonly servername?: string;
    readonly rejectUnauthorized: boolean;
  };
}

export interface Credentials {
  /** Where the records are kept: the context's namespace. */
  readonly namespace: string;
  access(): Promise<Access>;
}

export const DEFAULT_NAMESPACE = 'kube-system';
