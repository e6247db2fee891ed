import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ask, ping } from './agent/socket.ts';
import { installedFiles, usesAgent } from './host-files.ts';
import type { Settings } from './settings.ts';

/** A new pod's first probe may come while the old pod still has the socket, and the next is long in coming. */
const TAKEOVER_WAIT_MS = 5000;
const ANSWER_LIMIT_MS = 12_000;

/** The same for an installer and its probes, and different in every other pod: each mounts its own token. */
export function podIdentity({ tokenFile }: Settings): string {
  const { dev, ino } = statSync(dirname(tokenFile), { bigint: true });
  return `${dev}:${ino}`;
}

/** What a restart of this container may mend. So the API server is not asked. */
export async function livenessProblems(settings: Settings): Promise<string[]> {
  const problems = installedFiles(settings)
    .filter((path) => !statSync(path, { throwIfNoEntry: false })?.size)
    .map((path) => `${path} is missing or empty`);
  const agent = usesAgent(settings) ? await ping(settings.configDir) : 'answers';
  if (agent !== 'answers') problems.push(`the node agent in ${settings.configDir} is ${agent}`);
  return problems;
}

/** Also what only this pod's installer knows: whether it can use the API server and the disk. */
export async function readinessProblems(settings: Settings): Promise<string[]> {
  const problems = await livenessProblems(settings);
  if (problems.length > 0) return problems;
  const identity = podIdentity(settings);
  const deadlineMs = Date.now() + TAKEOVER_WAIT_MS;
  for (;;) {
    const answer = await ask(settings.configDir, [identity], ANSWER_LIMIT_MS);
    if (typeof answer === 'string') return [`the installer in ${settings.configDir} is ${answer}`];
    if (answer[0] === identity) return answer.slice(1);
    if (Date.now() > deadlineMs) return ["another pod's installer serves this node"];
    await sleep(250);
  }
}
