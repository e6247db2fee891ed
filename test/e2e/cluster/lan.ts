// One Ethernet segment joins the control plane, the nodes and their pods. It has no way out.
import { run } from '../commands.ts';

export const SUBNET = '198.18.0.0/16';
export const HUB_ADDRESS = '198.18.0.1';
/** The `kubernetes` Service's address, served directly since there is no kube-proxy. */
export const API_ADDRESS = '10.96.0.1';
export const BRIDGE = 'lan';

const ip = (commands: string[], ...options: string[]) =>
  run('ip', [...options, '-batch', '-'], commands.join('\n'));

// A bridge without an address of its own takes a port's, which changes as pods come and go.
const bridge = (host: number) => [
  'link set lo up',
  `link add ${BRIDGE} address 02:00:00:00:00:${host.toString(16).padStart(2, '0')} up type bridge`,
  `address add 198.18.0.${host}/16 dev ${BRIDGE}`,
];

export const createLan = () => ip([...bridge(1), `address add ${API_ADDRESS}/32 dev lo`]);

/** Makes the network namespace `name`, plugs it in, and returns its address. */
export async function joinLan(name: string, host: number) {
  await ip([
    `netns add ${name}`,
    `link add ${name} up master ${BRIDGE} type veth peer name uplink netns ${name}`,
  ]);
  await ip(
    [...bridge(host), `link set uplink up master ${BRIDGE}`, `route add ${API_ADDRESS} via ${HUB_ADDRESS}`],
    '-netns',
    name,
  );
  return `198.18.0.${host}`;
}
