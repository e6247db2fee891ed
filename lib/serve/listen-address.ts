export interface ListenAddress {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

export const parsePort = (text: string): number | undefined =>
  /^\d+$/.test(text) && Number(text) <= 65_535 ? Number(text) : undefined;

/** `host:port`, `[IPv6]:port` or `:port`. */
export function parseListenAddress(text: string): ListenAddress | undefined {
  const [, bracketed, plain, digits = ''] = /^(?:\[(.+)\]|([^:]+))?:(\d+)$/.exec(text) ?? [];
  const port = parsePort(digits);
  return port === undefined ? undefined : { host: bracketed ?? plain, port };
}
