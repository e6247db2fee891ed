import { watch } from 'chokidar';
import { dirname } from 'node:path';
import type { Logger } from '../lib/log.ts';
import { messageOf } from '../lib/unknown.ts';
import { readCa, readToken, type Credentials } from './credentials.ts';
import type { Settings } from './settings.ts';

/** Lets a burst of events, such as the five of kubelet's swap, become one read. */
const SETTLE_MS = 20;
const POLL_MS = 5000;

interface CredentialWatch {
  close(): Promise<void>;
}

/** Gives `publish`, which never rejects, the last good token and CA: after each change, and at each poll. */
export async function watchCredentials(
  settings: Settings,
  installed: Credentials,
  publish: (credentials: Credentials) => Promise<void>,
  log: Logger,
): Promise<CredentialWatch> {
  let good = installed;
  let reported = '';

  async function refresh(): Promise<void> {
    const problems: string[] = [];
    const orLast = <T>(read: Promise<T>, last: T): Promise<T> =>
      read.catch((error: unknown) => {
        problems.push(messageOf(error));
        return last;
      });
    good = {
      token: await orLast(readToken(settings.tokenFile), good.token),
      ca: await orLast(readCa(settings.caFile), good.ca),
    };
    const problem = problems.join('; ');
    if (problem !== '' && problem !== reported) log.warn({ problem }, 'keeping the last good credentials');
    reported = problem;
    await publish(good);
  }

  // One refresh at a time, so that an older token is never written after a newer one.
  let refreshed = Promise.resolve();
  let settling: NodeJS.Timeout | undefined;
  function schedule(): void {
    settling ??= setTimeout(() => {
      settling = undefined;
      refreshed = refreshed.then(refresh);
    }, SETTLE_MS);
  }

  // kubelet swaps the symlink ..data, and the files' own names never change. So it is the directories
  // that are watched, by their raw events, which chokidar neither filters nor throttles.
  const dirs = new Set(
    [settings.tokenFile, settings.caFile ?? settings.tokenFile].map((file) => dirname(file)),
  );
  const watcher = watch([...dirs], { depth: 0, ignoreInitial: true, followSymlinks: false })
    .on('raw', schedule)
    .on('all', schedule);
  await new Promise<void>((resolve) => {
    watcher.once('ready', resolve).on('error', (error) => {
      log.warn({ problem: messageOf(error) }, 'cannot watch the credentials; polling them instead');
      resolve();
    });
  });
  const poll = setInterval(schedule, POLL_MS);
  // They may have changed while the binaries were being copied.
  schedule();

  return {
    async close() {
      clearInterval(poll);
      await watcher.close();
      clearTimeout(settling);
      await refreshed;
    },
  };
}
