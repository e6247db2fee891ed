import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Call } from '../cni/call.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Document } from '../config/document.ts';
import { findFlatFile, type FlatFile } from '../config/flat-file.ts';
import { parseSettings, type Settings } from '../config/settings.ts';
import { type JournalFiles, journalFilesIn, NO_JOURNAL_FILES } from '../ipam/journal/files.ts';
import { Journal } from '../ipam/journal/journal.ts';
import { systemClock } from '../kube/transport.ts';
import { codeOf } from '../unknown.ts';
import type { Host } from './host.ts';

export const flatFileOn = (host: Host, document: Document | undefined): FlatFile =>
  findFlatFile(document, {
    installedDir: host.installedDir,
    read: (path) => readFileSync(host.localPath(path), 'utf8'),
  });

/** What the node's own files say for one call. */
export class NodeSetup {
  readonly flatFile: FlatFile;
  readonly settings: Settings;
  readonly #host: Host;
  readonly #env: Call['env'];
  #journal: Journal | undefined;

  constructor(host: Host, env: Call['env'], document: Document | undefined, flatFile: FlatFile) {
    this.#host = host;
    this.#env = env;
    this.flatFile = flatFile;
    this.settings = parseSettings(document, flatFile);
  }

  requireKubeconfig(): string {
    if (this.settings.kubeconfig) return this.settings.kubeconfig;
    const { path, tried } = this.flatFile;
    const flat = path
      ? `nor in the flat file ${path}`
      : `and there is no flat file (tried ${tried.join(', ')})`;
    const remedy = 'set it, name the flat file in configuration_path, or run the installer on this node';
    throw new CniError(
      Code.invalidConfig,
      `kubernetes.kubeconfig is not in the ipam block, ${flat}: ${remedy}`,
    );
  }

  nodeName(): string {
    const named = this.#env.NODENAME?.trim();
    if (named) return named;
    for (const directory of [this.settings.configurationPath, this.#flatFileDir(), this.#host.installedDir]) {
      const name = directory && this.#readIfThere(join(directory, 'nodename'))?.trim();
      if (name) return name;
    }
    // As kubelet names a node after its host.
    return this.#host.hostname().toLowerCase();
  }

  journal(): Journal {
    return (this.#journal ??= new Journal(this.#journalFiles(), systemClock));
  }

  #journalFiles(): JournalFiles {
    const { stateDir, kubeconfig } = this.settings;
    const configDir = this.#host.installedDir ?? this.#flatFileDir();
    const directory =
      stateDir ??
      (configDir
        ? join(configDir, 'attachments')
        : kubeconfig && join(dirname(kubeconfig), 'whereabouts-attachments'));
    if (!directory) return NO_JOURNAL_FILES;
    const local = this.#host.localPath(directory);
    return journalFilesIn(local, (failure) => this.#host.wroteJournal?.(local, failure));
  }

  #flatFileDir(): string | undefined {
    return this.flatFile.path && dirname(this.flatFile.path);
  }

  #readIfThere(hostPath: string): string | undefined {
    try {
      return readFileSync(this.#host.localPath(hostPath), 'utf8');
    } catch (error) {
      if (codeOf(error) === undefined) throw error;
      return undefined;
    }
  }
}
