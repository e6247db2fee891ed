// The limit of the address layout: an agent that makes one create for an ADD, one delete for a DEL, and decides nothing.
import { dirname } from 'node:path';
import { createCallDesk } from '../../../install-cni/agent/calls.ts';
import { listen } from '../../../install-cni/agent/socket.ts';
import { createLogger } from '../../../lib/log.ts';
import { Connections } from '../../../lib/plugin/connections.ts';
import { RESERVATIONS } from '../../../lib/records/kinds.ts';

const [kubeconfig, nodeIndex] = process.argv.slice(2);
const { store } = await new Connections().open(kubeconfig);
const made = new Map();
let count = 0;

const desk = createCallDesk({
  answerPing: async () => [],
  async handle({ env }) {
    const key = `${env.CNI_CONTAINERID}/${env.CNI_IFNAME}`;
    if (env.CNI_COMMAND === 'DEL') {
      await store.api.delete(RESERVATIONS, made.get(key));
      made.delete(key);
      return { exitCode: 0, stdout: '', stderr: '' };
    }
    const name = `10.${nodeIndex}.${(++count >> 8) & 255}.${count & 255}`;
    const spec = { containerid: env.CNI_CONTAINERID, podref: 'limit/pod', ifname: env.CNI_IFNAME };
    const written = await store.api.create(RESERVATIONS, {
      metadata: { namespace: store.namespace, name },
      spec,
    });
    if (written.kind !== 'stored') throw new Error(`${name} exists`);
    made.set(key, written.object.metadata);
    return {
      exitCode: 0,
      stdout: JSON.stringify({ cniVersion: '1.0.0', ips: [{ address: `${name}/8` }] }),
      stderr: '',
    };
  },
});
const log = createLogger('limit');
await listen(dirname(kubeconfig), desk.accept, log);
log.info('ready');
