import { type Address, type Family, formatAddress } from '../address/address.ts';
import type { AllocatedAddress } from '../allocation/requests.ts';
import type { Attachment } from '../cni/call.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import { preferredAddress } from '../records/pod.ts';
import type { Requester } from '../store/requester.ts';
import { Catalog } from './catalog.ts';
import type { Context } from './context.ts';
import type { JournalSubject } from './journal/events.ts';
import { Neighbours } from './journal/neighbours.ts';
import type { JournalOperation } from './journal/operation.ts';
import { refuseToMove } from './journal/repeated-add.ts';
import { confirmSlice } from './node-ranges.ts';
import { type Plan, planAdd } from './plan.ts';
import { recordInClaim } from './requester/claims.ts';
import { relationOf } from './requester/identity.ts';
import { mayTakeOver } from './requester/takeover.ts';

/**
 * Gives an attachment its addresses, in the order of the network's ranges.
 * A requested address that no range hands out is recorded too, but is not in the result.
 * `admit` sees their families before anything is stored, and may throw.
 */
export async function add(
  context: Context,
  network: Network,
  attachment: Attachment,
  requested: readonly Address[],
  admit?: (families: Family[]) => void,
): Promise<AllocatedAddress[]> {
  const { store, journal, node, kubeconfig } = context;
  const { containerId, ifName } = attachment;
  const subject = { containerId, ifName, network: network.name, node, kubeconfig };
  const catalog = new Catalog(store.api, network, context.watchedPools);
  const attempt = async (operation: JournalOperation) => {
    const plan = await planAdd(context, catalog, network, attachment, requested);
    admit?.(plan.requests.map(({ sources: [source] }) => source.range.subnet.family));
    return carryOut(context, plan, subject, operation);
  };
  // Before the first wait, so that a DEL can cancel this call wherever it is held up.
  const first = journal.beginAdd(subject);
  try {
    return await attempt(first);
  } catch (error) {
    // The watches may not have shown a pool or a label of a moment ago.
    if (!(error instanceof CniError) || !(await catalog.refresh())) throw error;
    first.check();
    const second = journal.beginAdd(subject);
    if (first.isCancelled()) throw error;
    return attempt(second);
  }
}

async function carryOut(context: Context, plan: Plan, subject: JournalSubject, operation: JournalOperation) {
  const { store, journal, node, kubeconfig, warn } = context;
  const { network, identity, sources, requests, additional, claimed } = plan;
  const { attachment, owner, claim } = identity;
  // A repeated ADD that can no longer see its pod must not make a lost sticky address a plain one.
  const sticky =
    identity.sticky ||
    (identity.unseen && operation.before.intact.length > 0 && !!operation.before.policy?.sticky);
  const pools = new Map(
    [...sources, ...additional.flatMap((each) => each.sources)].map(({ pool }) => [pool.name, pool]),
  );
  const policy = { sticky, reuseDelayMs: network.reuseDelayMs };
  operation.plan([...pools.values()], policy);

  const neighbours = new Neighbours(context, identity);
  const hints = journal.hints(kubeconfig);
  const usesHints = network.layout === 'address' && operation.kept;
  if (usesHints) await hints.complete(() => store.findOnNode(node, { cached: true }));
  const requester: Requester = {
    owner,
    sandbox: identity.sandbox,
    claimed,
    hints: usesHints ? hints.get(owner) : [],
    mayClaimIn: identity.mayClaimOn && attachment.pod?.namespace,
    details: {
      network: network.name,
      node,
      podUid: claim ? undefined : attachment.pod?.uid,
      ...policy,
      sticky: network.sticky ? sticky : undefined,
    },
    preferred: identity.pod && preferredAddress(identity.pod),
    unseen: identity.unseen,
    pauseMs: network.sleepForRaceMs,
    operation,
    neighbours,
    relationTo: (other) => relationOf(identity, other),
    mayTakeOver: (candidate) => mayTakeOver(context, identity, operation.before, candidate),
    warn,
  };
  return store.allocate(requester, [...additional, ...requests], async (recorded) => {
    const given = recorded.slice(additional.length);
    await Promise.all(given.map(({ source }) => confirmSlice(store, network, source.pool)));
    const addresses = given.map(({ address }) => address);
    if (claim && attachment.pod) await recordInClaim(store.api, claim, attachment.pod.name, addresses);
    const places = recorded.map(({ address, source, receipt }) => ({
      pool: source.pool,
      address,
      receipt,
      details: source.terms?.details,
    }));
    // Another call may have given out an address since it was chosen, and its records been lost since.
    const findTaken = () => places.find(({ pool, address }) => neighbours.ownerAt(pool, address));
    let taken = findTaken();
    for (; neighbours.needsVerifying; taken = findTaken()) await neighbours.verify();
    if (taken) {
      const problem = `another sandbox of this node has ${formatAddress(taken.address)}, but no record of it`;
      throw new CniError(Code.tryLater, problem);
    }
    operation.check();
    // After the last wait: the sandbox may have got its answer from an ADD that ran beside this one.
    if (!identity.replaced && !claim && additional.length === 0 && !requests.some(({ exact }) => exact))
      refuseToMove(journal.liveSandbox(attachment), sources, given);
    const pod = attachment.pod && {
      ...attachment.pod,
      uid: attachment.pod.uid ?? identity.pod?.metadata.uid,
    };
    journal.grant(operation, subject, places, { owner, pod });
    return given;
  });
}
