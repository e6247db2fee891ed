import type { Call, Reply } from '../cni/call.ts';
import { type Command, readCommand } from '../cni/environment.ts';
import { CniError, Code } from '../cni/error.ts';
import { formatError } from '../cni/result.ts';
import { checkVersion, SUPPORTED_VERSIONS } from '../cni/versions.ts';
import { KeyedMutex } from '../concurrency.ts';
import { type Document, readDocument } from '../config/document.ts';
import { NO_FLAT_FILE } from '../config/flat-file.ts';
import type { LiveSandbox } from '../ipam/journal/history.ts';
import type { Journal } from '../ipam/journal/journal.ts';
import { type Restoration, restoreAttachment } from '../ipam/restore.ts';
import { ApiError } from '../kube/api-error.ts';
import { messageOf } from '../unknown.ts';
import { VERSION } from '../version.ts';
import { CallLog } from './call-log.ts';
import { Connections } from './connections.ts';
import { Declined, type Host } from './host.ts';
import { flatFileOn, NodeSetup } from './node-setup.ts';
import { type Invocation, serveDel, tolerate, turnOf, VERBS } from './verbs.ts';
import { versionReply } from './version-reply.ts';

/** Under the minute that CRI-O gives a CNI call, so that the runtime hears why a call failed. */
const CALL_LIMIT_MS = 50_000;

/** A restore makes the calls of its attachment wait, and is soon tried again. */
const RESTORE_LIMIT_MS = 10_000;
const RESTORE_ATTEMPTS = 4;

export const ABOUT = `CNI whereabouts plugin ${VERSION}\nCNI protocol versions supported: ${SUPPORTED_VERSIONS.join(', ')}\n`;

export interface Plugin {
  /** Rejects only with `Declined`. The signal says that the caller has gone. */
  handle(call: Call, signal?: AbortSignal): Promise<Reply>;
  /** The node's journal. */
  journal(): Journal;
  /** Stores those of a sandbox's records that are lost, in its turn among the calls. */
  restore(sandbox: LiveSandbox): Promise<Restoration[]>;
}

/** The whole plugin. The single file serves one call with it, and the agent all calls of a node. */
export function createPlugin(host: Host, connections = new Connections()): Plugin {
  const turns = new KeyedMutex();

  function connector(setup: NodeSetup, log: CallLog, signal: AbortSignal | undefined): Invocation['connect'] {
    return ({ kubeconfig = setup.requireKubeconfig(), turn, limits }, work) => {
      const budget = {
        deadlineMs: Date.now() + CALL_LIMIT_MS,
        abandoned: () => signal?.aborted ?? false,
        ...limits,
      };
      // All that can decline comes before the work.
      const [path, node, journal] = [host.localPath(kubeconfig), setup.nodeName(), setup.journal()];
      const run = async () => {
        const { store } = await connections.open(path);
        log.add('debug', `node ${node}, namespace ${store.namespace}, kubeconfig ${kubeconfig}`);
        const warn = (message: string): void => log.add('warning', message);
        return work({
          store: store.within(budget),
          journal,
          node,
          kubeconfig,
          warn,
          ...host.watches?.(kubeconfig),
        });
      };
      return turn === undefined ? run() : turns.run(turn, run);
    };
  }

  function postponer(setup: NodeSetup): Invocation['later'] {
    return (delayMs, options, work) => {
      const run = async () => connector(setup, new CallLog(), undefined)(options, work);
      setTimeout(() => void run().catch(() => undefined), delayMs).unref();
    };
  }

  async function handle({ env, stdin }: Call, signal?: AbortSignal): Promise<Reply> {
    const log = new CallLog();
    let document: Document | undefined;
    let setup = new NodeSetup(host, env, undefined, NO_FLAT_FILE);
    const serve = (command: Exclude<Command, 'VERSION'>): Promise<string> => {
      const read = <T>(step: () => T): T | undefined => (command === 'DEL' ? tolerate(log, step) : step());
      document = read(() => readDocument(stdin));
      setup = new NodeSetup(host, env, document, NO_FLAT_FILE);
      if (document) checkVersion(document.cniVersion, command);
      setup = new NodeSetup(host, env, document, read(() => flatFileOn(host, document)) ?? NO_FLAT_FILE);
      const invocation = { env, setup, log, connect: connector(setup, log, signal), later: postponer(setup) };
      return command === 'DEL' || !document
        ? serveDel(invocation, document)
        : VERBS[command](invocation, document);
    };
    const reply = (exitCode: number, stdout: string): Reply => {
      const { logLevel, logFile } = setup.settings;
      const text = log.text(logLevel);
      return { exitCode, stdout, stderr: text, ...(logFile && text && { log: { path: logFile, text } }) };
    };

    try {
      const command = readCommand(env);
      if (!command) return { exitCode: 0, stdout: '', stderr: ABOUT };
      return reply(0, command === 'VERSION' ? versionReply(stdin) : await serve(command));
    } catch (error) {
      if (error instanceof Declined) throw error;
      const failure = asCniError(error);
      log.add('error', failure.message);
      return reply(1, formatError(document?.cniVersion, failure));
    }
  }

  const ownSetup = (): NodeSetup => new NodeSetup(host, {}, undefined, flatFileOn(host, undefined));

  async function restore({ subject, recipient }: LiveSandbox): Promise<Restoration[]> {
    const attachment = { ...subject, pod: recipient?.pod };
    const limits = { deadlineMs: Date.now() + RESTORE_LIMIT_MS, attempts: RESTORE_ATTEMPTS };
    const connect = connector(ownSetup(), new CallLog(), undefined);
    return connect({ kubeconfig: subject.kubeconfig, turn: turnOf(attachment), limits }, (context) =>
      restoreAttachment(context, attachment),
    );
  }

  return { handle, restore, journal: () => ownSetup().journal() };
}

function asCniError(error: unknown): CniError {
  if (error instanceof CniError) return error;
  return new CniError(
    Code.tryLater,
    error instanceof ApiError ? error.message : `internal error: ${messageOf(error)}`,
  );
}
