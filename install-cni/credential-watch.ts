import { watch } from 'chokidar';
import { dirname, join } from 'node:path';
import { KUBECONFIG_FILE } from '../lib/cni/node-files.ts';
import { renderKubeconfig } from '../lib/kube/installed-kubeconfig.ts';
import type { Logger } from '../lib/log.ts';
import { messageOf } from '../lib/unknown.ts';
import { putFile } from './atomic-file.ts';
import { readCa, readToken, type Credentials } from './credentials.ts';
import type { Settings } from './settings.ts';

/** Lets a burst of events, such as the five of kubelet's swap, become one read. */
const SETTLE_MS = 20;
const POLL_MS = 5000;

interface CredentialWatch {
  close(): Promise<void>;
}

/**
 * Keeps the kubeconfig in step with the token and the CA. While `inCharge` is false a newer installer
 * has the node, and our token, which dies with our pod, must not replace its own.
 */
export async function watchCredentials(
  settings: Settings,
  installed: Credentials,
  inCharge: () => boolean,
  log: Logger,
): Promise<CredentialWatch> {
  const path = join(settings.configDir, KUBECONFIG_FILE);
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

    // Compared with the file, not with our last write: another installer may have come and gone since.
    if (inCharge() && (await putFile(path, renderKubeconfig(settings, good), settings.configMode))) {
      log.info({ path }, 'kubeconfig updated');
    }
  }

  // One refresh at a time, so that an older token is never written after a newer one.
  let refreshed = Promise.resolve();
  let settling: NodeJS.Timeout | undefined;
  function schedule(): void {
    settling ??= setTimeout(() => {
      settling = undefined;
      refreshed = refreshed.then(refresh).catch((error: unknown) => {
        log.error({ path, problem: messageOf(error) }, 'cannot update the kubeconfig; will try again');
      });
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
