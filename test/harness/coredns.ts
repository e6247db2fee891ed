import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDir } from './paths.ts';
import { Daemon } from './processes.ts';
import { findTool } from './tools.ts';

/** A real CoreDNS for `cluster.local`, fed by the API server in `kubeconfig`. It forwards nothing. */
export async function startCoreDns(kubeconfig: string, context: string, host: string, port: number) {
  const corefile = join(scratchDir(), 'Corefile');
  const zone = `kubernetes cluster.local {\n kubeconfig ${kubeconfig} ${context}\n ttl 0\n}`;
  writeFileSync(corefile, `.:${port} {\nbind ${host}\n${zone}\n}\n`);
  const daemon = new Daemon(await findTool('coredns'), ['-conf', corefile]);
  await daemon.until(() => daemon.output.includes('CoreDNS-'));
  return { [Symbol.asyncDispose]: async () => void (await daemon.stop()) };
}
