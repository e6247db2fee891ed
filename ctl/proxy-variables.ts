// HTTPS_PROXY, HTTP_PROXY and NO_PROXY, with the meaning that kubectl gives them.
import { BlockList, isIP } from 'node:net';
import { bareHost, checkedProxyUrl } from '../lib/kube/networking.ts';

const NEVER_PROXIED = ['127.0.0.0/8', '::1'];

/** The proxy for a server whose kubeconfig names none. */
export function proxyFor(server: string, env: NodeJS.ProcessEnv): string | undefined {
  const url = new URL(server);
  const [variable, usualPort] = url.protocol === 'http:' ? ['HTTP_PROXY', '80'] : ['HTTPS_PROXY', '443'];
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const [proxy, host] = [read(variable), bareHost(url)];
  if (!proxy || host === 'localhost') return undefined;
  const exceptions = [...NEVER_PROXIED, ...read('NO_PROXY').toLowerCase().split(',')];
  if (exceptions.some((each) => covers(each.trim(), host, url.port || usualPort))) return undefined;
  return checkedProxyUrl(proxy.includes('://') ? proxy : `http://${proxy}`, variable);
}

/** An exception is `*`, a CIDR, or an address or domain with an optional port. Names are not resolved. */
function covers(exception: string, host: string, port: string): boolean {
  if (exception === '*') return true;
  const [, network, prefix] = /^(.+)\/(\d+)$/.exec(exception) ?? [];
  if (network) return contains(network, Number(prefix), host);
  const [, written = exception, onlyPort] = /^(\[.*\]|[^:]*):(\d*)$/.exec(exception) ?? [];
  const name = written.replace(/^\[(.*)\]$/, '$1');
  if (!name || (onlyPort && onlyPort !== port)) return false;
  if (isIP(host)) return contains(name, bitsOf(name), host);
  // With a dot or "*." in front, a domain stands for its subdomains alone.
  return /^\*?\./.test(name) ? host.endsWith(name.replace(/^\*/, '')) : `.${host}`.endsWith(`.${name}`);
}

const bitsOf = (address: string): number => (isIP(address) === 4 ? 32 : 128);

function contains(network: string, prefix: number, host: string): boolean {
  if (!isIP(host) || isIP(network) !== isIP(host) || prefix > bitsOf(network)) return false;
  const family = isIP(host) === 4 ? 'ipv4' : 'ipv6';
  const subnet = new BlockList();
  subnet.addSubnet(network, prefix, family);
  return subnet.check(host, family);
}
