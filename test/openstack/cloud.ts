// A real Keystone, Neutron and Octavia on loopback. It is the control plane only: no agent, machine or traffic.
import { randomBytes } from 'node:crypto';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import type { Json } from '../harness/client.ts';
import { uniqueName } from '../harness/cluster.ts';
import { scratchDir } from '../harness/paths.ts';
import { Daemon, freePort } from '../harness/processes.ts';
import { logIn, type Urls } from './client.ts';
import { ADMIN_PASSWORD, configure, GUEST_ROLE, REGION, SERVICES } from './config.ts';
import { commandOf, install } from './install.ts';

const TYPES = { keystone: 'identity', neutron: 'network', octavia: 'load-balancer' };
const MEMBER_ROLES = ['member', 'load-balancer_member'];

type Client = Awaited<ReturnType<typeof logIn>>;

/** Gives the roles. */
async function fillCatalog({ keystone }: Client, urls: Urls): Promise<Json[]> {
  await keystone('POST', 'regions', { region: { id: REGION } });
  for (const name of SERVICES) {
    const { service } = await keystone('POST', 'services', { service: { name, type: TYPES[name] } });
    const url = name === 'keystone' ? `${urls[name]}/v3` : urls[name];
    const endpoint = { service_id: service.id, interface: 'public', region_id: REGION, url };
    await keystone('POST', 'endpoints', { endpoint });
  }
  for (const name of ['load-balancer_member', GUEST_ROLE])
    await keystone('POST', 'roles', { role: { name } });
  return (await keystone('GET', 'roles')).roles;
}

export async function startOpenStack(progress: (text: string) => void = console.error) {
  const databases = await install(progress);
  progress('Starting Keystone, Neutron and Octavia');
  const state = scratchDir();
  const ports = { keystone: await freePort(), neutron: await freePort(), octavia: await freePort() };
  const urls = Object.fromEntries(SERVICES.map((name) => [name, `http://127.0.0.1:${ports[name]}`])) as Urls;
  await configure(state, ports);

  /** Changes a database behind its service's back, for states that no request brings about. */
  function execute(service: string, sql: string, ...values: string[]) {
    using database = new DatabaseSync(join(state, `${service}.db`), { timeout: 60_000 });
    database.prepare(sql).run(...values);
  }

  const [keystone, neutron, octavia] = SERVICES.map((name) => {
    copyFileSync(join(databases, `${name}.db`), join(state, `${name}.db`));
    // Without it, a reader locks out the writer.
    execute(name, 'PRAGMA journal_mode=wal');
    const { program, args, env } = commandOf('serve', name, state, ports[name]);
    const daemon = new Daemon(program, args, env);
    return { daemon, answers: () => daemon.until(async () => (await fetch(urls[name])).status < 500) };
  });
  await keystone.answers();
  const admin = await logIn(urls, 'admin', ADMIN_PASSWORD);
  const roles = await fillCatalog(admin, urls);
  await Promise.all([neutron.answers(), octavia.answers()]);

  /** A new project with one ordinary member, both called `name`. */
  async function createProject() {
    const [name, password] = [uniqueName('project'), randomBytes(12).toString('hex')];
    const { project } = await admin.keystone('POST', 'projects', { project: { name } });
    const { user } = await admin.keystone('POST', 'users', { user: { name, password } });
    const grant = (role: string) => {
      const { id } = roles.find((each) => each.name === role);
      return admin.keystone('PUT', `projects/${project.id}/users/${user.id}/roles/${id}`);
    };
    for (const role of MEMBER_ROLES) await grant(role);
    const auth = {
      auth_url: `${urls.keystone}/v3`,
      username: name,
      password,
      project_name: name,
      user_domain_name: 'Default',
      project_domain_name: 'Default',
    };
    const cloud = { auth, region_name: REGION, interface: 'public' };
    return {
      ...(await logIn(urls, name, password)),
      id: project.id,
      userId: user.id,
      cloud,
      makeGuest: () => grant(GUEST_ROLE),
    };
  }

  const daemons = { keystone: keystone.daemon, neutron: neutron.daemon, octavia: octavia.daemon };
  const stop = async () =>
    void (await Promise.all(Object.values(daemons).map((each) => each.stop('SIGKILL'))));
  return { urls, admin, daemons, createProject, execute, stop, [Symbol.asyncDispose]: stop };
}

export type OpenStack = Awaited<ReturnType<typeof startOpenStack>>;
