// Which of a network's AddressPools may serve one ADD, and why the others may not.
import { type Address, formatAddress } from '../address/address.ts';
import { contains } from '../address/cidr.ts';
import { noPoolGives } from '../allocation/exhaustion.ts';
import type { Source } from '../allocation/requests.ts';
import { CniError, Code, quote } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import { canHandOut } from '../config/ranges.ts';
import { poolOf } from '../store/pool.ts';
import { networkOfPool } from './networks.ts';
import { isUsable, type NamedPool, quotaOf, type ReadPool, reservedAt } from './pool.ts';
import { type Labels, mismatch } from './selector.ts';

/** `labels` is undefined for an object that is not there, or may not be read. */
export interface Labelled {
  readonly name: string;
  readonly labels: Labels | undefined;
  /** What to call it, if not what its selector is for. */
  readonly noun?: string;
}

/** A selector for which nothing is given counts as met. */
export interface Applicant extends Partial<Record<keyof NamedPool['selectors'], Labelled>> {
  /** Whose quota its addresses count against. */
  readonly quotaFor?: string;
  /** Undefined when none of the network's pools is sticky. Otherwise whether it is a StatefulSet's pod. */
  readonly sticky?: boolean;
}

export interface Offer {
  readonly sources: readonly Source[];
  /** A clause for each pool that has no part in `sources`. */
  readonly passedOver: readonly string[];
}

/**
 * `pools` are in the order of `network.pools`. One of the `wanted` addresses that its pool no longer offers is given
 * only to an owner that has it already.
 */
export function offerOf(
  network: Network,
  pools: readonly (ReadPool | undefined)[],
  applicant: Applicant,
  wanted: readonly Address[] = [],
): Offer {
  const reasons = pools.map((pool) => whyNot(pool, applicant));
  const passedOver = network.pools.flatMap((name, index) =>
    reasons[index] ? `${name} ${reasons[index]}` : [],
  );
  const admitting = pools.filter((_, index) => !reasons[index]).filter(isUsable);
  if (admitting.length === 0) throw new CniError(Code.invalidConfig, noPoolGives('an address', passedOver));
  const sources = admitting.flatMap((pool) => sourcesOf(network, pool, applicant));
  const unoffered = wanted.filter((address) => !sources.some(({ range }) => canHandOut(range, address)));
  const kept = unoffered.map((address) => {
    const source = keptSource(address, sources, admitting);
    if (source) return source;
    const others = admitting.map(({ name }) => `${name} has no range for it`);
    throw new CniError(Code.invalidConfig, noPoolGives(formatAddress(address), [...others, ...passedOver]));
  });
  return { sources: [...sources, ...kept], passedOver };
}

function whyNot(pool: ReadPool | undefined, applicant: Applicant): string | undefined {
  if (!pool) return 'does not exist';
  if (!isUsable(pool)) return `cannot be used: ${pool.problem}`;
  for (const kind of ['node', 'namespace', 'pod'] as const) {
    const [selector, object] = [pool.selectors[kind], applicant[kind]];
    if (!object || selector.length === 0) continue;
    const fault = object.labels ? mismatch(selector, object.labels) : 'finds none, or may not read it';
    if (fault)
      return `does not admit ${object.noun ?? kind} ${quote(object.name)} (its ${kind}Selector ${fault})`;
  }
  return undefined;
}

function sourcesOf(network: Network, pool: NamedPool, { quotaFor, sticky }: Applicant): Source[] {
  const own = networkOfPool(network, pool);
  const terms = {
    details: { addressPool: pool.name, sticky: sticky && own.sticky, reuseDelayMs: own.reuseDelayMs },
    quota: quotaFor === undefined ? undefined : quotaOf(pool, quotaFor),
    closed: pool.deleting ? 'is being deleted' : pool.draining ? 'is draining' : undefined,
  };
  return pool.ranges.map((range) => ({ range, pool: poolOf(own, range.subnet), terms }));
}

function keptSource(
  address: Address,
  sources: readonly Source[],
  pools: readonly NamedPool[],
): Source | undefined {
  const inSubnet = sources.filter(({ range }) => contains(range.subnet, address));
  const reserver = pools.find((pool) => reservedAt(pool, address));
  const source = inSubnet.find(({ terms }) => terms?.details.addressPool === reserver?.name) ?? inSubnet[0];
  if (!source?.terms) return undefined;
  const description = reserver && reservedAt(reserver, address)?.description;
  const closed = reserver
    ? `has it reserved${description ? ` (${quote(description)})` : ''}`
    : 'excludes it, or has it outside its start and end';
  const range = { ...source.range, allowed: [{ first: address.value, last: address.value }] };
  return { ...source, range, terms: { ...source.terms, closed } };
}
