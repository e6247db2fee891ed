// Starts plugins from bash. A spawn from Node.js takes longer than a whole call through the relay, and blocks the proxy.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Json } from '../../harness/client.ts';
import { scratchDir } from '../../harness/paths.ts';
import { containerIdOf } from '../../harness/plugin.ts';

/** One pod's calls, made in turn as Multus makes them. Lanes run side by side. */
export type Lane = { binary: string; node: string; pod: Json; configs: Json[] };
export type Timing = {
  /** From the first call's start to the last one's end, or to the limit. */
  wallMs: number;
  callsMs: number[];
  failures: string[];
  addresses: string[];
  cutOff: boolean;
};

const PRELUDE = `call() {
  local binary=$1 config=$2 start=$EPOCHREALTIME reply status
  reply=$(exec "$binary" <"$config" 2>/dev/null); status=$?
  printf '%s\\n' "$start $EPOCHREALTIME $status \${reply//$'\\n'/}"
}`;

const dir = scratchDir();
const gate = join(dir, 'gate');
execFileSync('mkfifo', [gate]);
const configFiles = new Map<string, string>();
const quoted = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;

// Every lane waits on a pipe until its last writer is gone, so that all exist before the first call starts.
const CLOSE_GATE = `exec 4<>${quoted(gate)} 3<${quoted(gate)}`;
const OPEN_GATE = 'exec 4>&-';

function fileOf(config: Json) {
  const content = JSON.stringify(config);
  if (!configFiles.has(content)) {
    configFiles.set(content, join(dir, `${configFiles.size}.json`));
    writeFileSync(configFiles.get(content)!, content);
  }
  return configFiles.get(content)!;
}

function laneScript({ binary, node, pod, configs }: Lane, command: string, sandbox: string) {
  const { namespace, name, uid } = pod.metadata;
  const id = containerIdOf(`${uid} ${sandbox}`);
  const env = {
    CNI_COMMAND: command,
    CNI_CONTAINERID: id,
    CNI_NETNS: `/var/run/netns/${id}`,
    CNI_PATH: dirname(binary),
    CNI_ARGS: `IgnoreUnknown=true;K8S_POD_NAMESPACE=${namespace};K8S_POD_NAME=${name};K8S_POD_INFRA_CONTAINER_ID=${id};K8S_POD_UID=${uid}`,
    NODENAME: node,
  };
  const exported = Object.entries(env).map(([key, value]) => `${key}=${quoted(value)}`);
  const calls = configs.map(
    (config, index) => `CNI_IFNAME=net${index + 1} call ${quoted(binary)} ${quoted(fileOf(config))}`,
  );
  return `(exec 4>&-; export ${exported.join(' ')}; read -ru 3; exec 3<&-; ${calls.join('; ')}) &`;
}

/** Times whole calls, process start included. An ADD and its DEL share `sandbox`. */
export async function runLanes(lanes: Lane[], command: 'ADD' | 'DEL', sandbox: string, limitMs = 600_000) {
  const script = join(dir, 'lanes.sh');
  const lines = lanes.map((lane) => laneScript(lane, command, sandbox));
  writeFileSync(script, [PRELUDE, CLOSE_GATE, ...lines, OPEN_GATE, 'wait'].join('\n'));
  const shell = spawn('/bin/bash', [script], {
    env: {},
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const stop = () => process.kill(-shell.pid!, 'SIGKILL');
  const timer = setTimeout(stop, limitMs);
  process.once('exit', stop);
  const [output, [exitCode]] = await Promise.all([text(shell.stdout), once(shell, 'exit')]);
  clearTimeout(timer);
  process.off('exit', stop);

  const calls = [...output.matchAll(/^([\d.]+) ([\d.]+) (\d+) (.*)$/gm)].map(
    ([, start, end, status, reply]) => ({
      startMs: Number(start) * 1000,
      endMs: Number(end) * 1000,
      ok: status === '0',
      reply,
    }),
  );
  const cutOff = exitCode === null;
  if (!cutOff && calls.length !== lanes.flatMap(({ configs }) => configs).length) {
    throw new Error(`only ${calls.length} calls were timed: the benchmark needs bash 5`);
  }
  const spanMs =
    Math.max(...calls.map(({ endMs }) => endMs)) - Math.min(...calls.map(({ startMs }) => startMs));
  const granted = calls.filter(({ ok }) => ok && command === 'ADD');
  return {
    wallMs: cutOff ? limitMs : spanMs,
    callsMs: calls.map(({ startMs, endMs }) => endMs - startMs),
    failures: calls.filter(({ ok }) => !ok).map(({ reply }) => reply),
    addresses: granted.flatMap(({ reply }) => JSON.parse(reply).ips.map(({ address }: Json) => address)),
    cutOff,
  } satisfies Timing;
}
