// `npm run openstack`: a cloud to try the integration against. It runs until interrupted, and keeps nothing.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { scratchDir } from '../harness/paths.ts';
import { startOpenStack } from './cloud.ts';
import { obstacle } from './install.ts';

const reason = obstacle();
if (reason) {
  console.error(`NOT RUN: ${reason}`);
  process.exit(1);
}
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));

const { urls, daemons, createProject } = await startOpenStack();
const { neutron, cloud } = await createProject();
const { network } = await neutron('POST', 'networks', { network: { name: 'data' } });
const subnet = {
  network_id: network.id,
  name: 'data-v4',
  ip_version: 4,
  cidr: '192.0.2.0/24',
  allocation_pools: [{ start: '192.0.2.2', end: '192.0.2.127' }],
};
await neutron('POST', 'subnets', { subnet });
await neutron('POST', 'security-groups', { security_group: { name: 'pods' } });
const file = join(scratchDir(), 'clouds.yaml');
writeFileSync(file, stringify({ clouds: { openstack: cloud } }), { mode: 0o600 });

console.log(`Keystone     ${urls.keystone}
Neutron      ${urls.neutron}
Octavia      ${urls.octavia}
Credentials  ${file}
The project has the network "data", its subnet "data-v4" (${subnet.cidr}) and the security group "pods".
Press Ctrl-C to stop.`);

const ended = await Promise.race(Object.values(daemons).map((each) => each.exited.then(() => each)));
console.error(`A service has ended:\n${ended.output.slice(-4000)}`);
process.exit(1);
