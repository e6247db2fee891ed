import { statSync } from 'node:fs';
import { ping } from './agent/socket.ts';
import { installedFiles, usesAgent } from './host-files.ts';
import type { Settings } from './settings.ts';

/** What is wrong with the node. The API server is not asked: restarting this pod would not mend it. */
export async function findProblems(settings: Settings): Promise<string[]> {
  const problems = installedFiles(settings)
    .filter((path) => !statSync(path, { throwIfNoEntry: false })?.size)
    .map((path) => `${path} is missing or empty`);
  const agent = usesAgent(settings) ? await ping(settings.configDir) : 'answers';
  if (agent !== 'answers') problems.push(`the node agent in ${settings.configDir} is ${agent}`);
  return problems;
}
