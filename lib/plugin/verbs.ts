import type { Family } from '../address/address.ts';
import { formatCidr } from '../address/cidr.ts';
import { additionalSource } from '../allocation/additional.ts';
import type { Attachment, Call } from '../cni/call.ts';
import { type Command, readArguments, readAttachment } from '../cni/environment.ts';
import { CniError, Code } from '../cni/error.ts';
import { checkResultFits, formatResult } from '../cni/result.ts';
import { type Document, previousAddresses, requestedIps, validAttachments } from '../config/document.ts';
import { allocates, type Network } from '../config/network.ts';
import { parseNetwork } from '../config/parse.ts';
import { sortRequested } from '../config/requested.ts';
import { add } from '../ipam/add.ts';
import { check } from '../ipam/check.ts';
import type { Context } from '../ipam/context.ts';
import { del, delAgain } from '../ipam/del.ts';
import { collectGarbage } from '../ipam/gc.ts';
import { status } from '../ipam/status.ts';
import { ApiError } from '../kube/api-error.ts';
import type { Budget } from '../kube/budget.ts';
import { ownerRefOf } from '../store/owner-ref.ts';
import type { CallLog } from './call-log.ts';
import type { NodeSetup } from './node-setup.ts';

/** STATUS is polled, so it answers soon rather than surely. */
const STATUS_LIMIT_MS = 8000;
const STATUS_ATTEMPTS = 4;
/** The API server gives up on a request after a minute. */
const LOOK_AGAIN_MS = [3000, 70_000];

export interface Invocation {
  readonly env: Call['env'];
  readonly setup: NodeSetup;
  readonly log: CallLog;
  /** Reaches the records through a kubeconfig of the host, and runs `work`: in its turn, if it is for an attachment. */
  readonly connect: <T>(options: ConnectOptions, work: (context: Context) => Promise<T>) => Promise<T>;
  /** The same after the call has ended, if the process still runs then. */
  readonly later: (
    delayMs: number,
    options: ConnectOptions,
    work: (context: Context) => Promise<void>,
  ) => void;
}

export interface ConnectOptions {
  readonly kubeconfig?: string;
  readonly turn?: string;
  readonly limits?: Partial<Budget>;
}

/** Each returns what goes to stdout. */
export const VERBS: Record<
  Exclude<Command, 'VERSION' | 'DEL'>,
  (call: Invocation, document: Document) => Promise<string>
> = {
  async ADD(call, document) {
    const caller = readAttachment(call.env, 'ADD');
    const network = networkOf(call, document);
    const attachment = asOwner(caller, network);
    const { ips, gateways } = readArguments(call.env);
    const { requested, statics } = sortRequested(network, [...ips, ...requestedIps(document)], gateways);
    const additional = statics
      .map(({ address }) => address)
      .filter((each) => additionalSource(network, each));
    const admit = (families: Family[]): void =>
      checkResultFits(document.cniVersion, [...families, ...statics.map(({ address }) => address.family)]);
    const given = allocates(network)
      ? await call.connect({ turn: turnOf(attachment) }, (context) =>
          add(context, network, attachment, [...requested, ...additional], admit),
        )
      : [];
    const addresses = [
      ...given.map(({ address, source }) => ({ address, gateway: source.range.gateway })),
      ...statics,
    ];
    const routes = [
      ...network.routes,
      ...[...new Set(given.map(({ source }) => source.range))].flatMap((range) => range.routes),
    ];
    call.log.add(
      'verbose',
      `ADD ${describe(attachment)}: ${addresses.map(({ address }) => formatCidr(address)).join(', ')}`,
    );
    return formatResult(document.cniVersion, { addresses, routes, dns: network.dns });
  },

  async CHECK(call, document) {
    const caller = readAttachment(call.env, 'CHECK');
    const network = networkOf(call, document);
    const attachment = asOwner(caller, network);
    const previous = previousAddresses(document)?.map(({ address }) => address);
    if (allocates(network)) {
      await call.connect({ turn: turnOf(attachment) }, (context) =>
        check(context, network, attachment, previous),
      );
    }
    return '';
  },

  async STATUS(call, document) {
    const network = networkOf(call, document);
    if (!allocates(network)) return '';
    const limits = { deadlineMs: Date.now() + STATUS_LIMIT_MS, attempts: STATUS_ATTEMPTS };
    const kubeconfig = call.setup.requireKubeconfig();
    await call
      .connect({ kubeconfig, limits }, (context) => status(context, network))
      .catch((error: unknown) => {
        throw error instanceof CniError || error instanceof ApiError
          ? new CniError(Code.unavailable, error.message)
          : error;
      });
    return '';
  },

  async GC(call, document) {
    const network = networkOf(call, document);
    const valid = validAttachments(document);
    if (valid && allocates(network))
      await call.connect({}, (context) => collectGarbage(context, network, valid));
    return '';
  },
};

/** DEL goes on without a usable config, because a runtime repeats a DEL that fails and the pod cannot end. */
export async function serveDel(call: Invocation, document: Document | undefined): Promise<string> {
  const caller = readAttachment(call.env, 'DEL');
  const network = document && tolerate(call.log, () => parseNetwork(document, call.setup.flatFile));
  const attachment = asOwner(caller, network);
  const history = call.setup.journal().recall(attachment);
  const kubeconfigs = new Set([
    history.subject?.kubeconfig,
    network && allocates(network) ? call.setup.settings.kubeconfig : undefined,
  ]);
  let unusable: CniError | undefined;
  for (const kubeconfig of [...kubeconfigs].filter(Boolean)) {
    try {
      const options = { kubeconfig, turn: turnOf(attachment) };
      const unanswered = await call.connect(options, (context) => del(context, network, attachment));
      // Without a pod, nothing tells the operator that a late record is dead.
      for (const delayMs of unanswered.length > 0 && !attachment.pod ? LOOK_AGAIN_MS : [])
        call.later(delayMs, options, (context) => delAgain(context, attachment, unanswered));
      call.log.add('verbose', `DEL ${describe(attachment)}`);
      return '';
    } catch (error) {
      if (!(error instanceof CniError) || error.code !== Code.invalidConfig) throw error;
      unusable = error;
    }
  }
  if (unusable && history.pools.length) throw new CniError(Code.tryLater, unusable.message);
  if (unusable) call.log.add('warning', unusable.message);
  return '';
}

/** Logs bad input in place of failing on it. */
export function tolerate<T>(log: CallLog, read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof CniError)) throw error;
    log.add('warning', error.message);
    return undefined;
  }
}

function networkOf({ setup, log }: Invocation, document: Document): Network {
  const network = parseNetwork(document, setup.flatFile);
  for (const warning of network.warnings) log.add('warning', warning);
  return network;
}

const asOwner = (attachment: Attachment, network: Network | undefined): Attachment =>
  network?.owner === 'container' ? { ...attachment, pod: undefined } : attachment;

export const turnOf = (attachment: Attachment): string => `${ownerRefOf(attachment)} ${attachment.ifName}`;

const describe = (attachment: Attachment): string =>
  `${turnOf(attachment)} (container ${attachment.containerId})`;
