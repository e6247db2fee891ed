import { formatAddress, sameAddress } from '../address/address.ts';
import { type Cidr, contains, formatCidr } from '../address/cidr.ts';
import { planRequests, type Source } from '../allocation/requests.ts';
import type { Attachment } from '../cni/call.ts';
import { CniError, Code } from '../cni/error.ts';
import type { Network } from '../config/network.ts';
import { describeOwner } from '../store/owner-ref.ts';
import { isRecordOf, type Owner } from '../store/owner.ts';
import type { Context } from './context.ts';
import type { History } from './journal/history.ts';
import { namedSourcesFor, poolsFor, sourcesFor } from './node-ranges.ts';
import { identify, relationOf } from './requester/identity.ts';

/** CHECK: each address that the attachment needs is recorded for it and, if `previous` is given, is in there. */
export async function check(
  context: Context,
  network: Network,
  attachment: Attachment,
  previous?: readonly Cidr[],
): Promise<void> {
  const { store, journal, node } = context;
  const history = journal.recall(attachment);
  const addresses = [...history.grants.map(({ address }) => address), ...(previous ?? [])];
  const named = network.pools.length > 0 ? await usedSources(context, network, history, previous) : undefined;
  const [identity, sources] = await Promise.all([
    identify(
      store.api,
      { ...network, ranges: named?.map(({ range }) => range) ?? network.ranges },
      attachment,
    ),
    named ?? sourcesFor(store, network, node),
  ]);
  const isCallers = (owner: Owner): boolean => {
    const relation = relationOf(identity, owner);
    return relation === 'related' ? isRecordOf(owner, identity.owner) : relation === 'own';
  };
  const wanted = { ref: identity.owner.ref, is: isCallers, addresses };
  const requests = planRequests(sources, network.rangeSelection);
  // A claim has the addresses that it lists, which may be fewer than the network's ranges.
  let needed = Math.min(identity.claim?.status?.ips?.length || Infinity, requests.length);
  const seen = new Set<string>();
  const problems = requests.length > 0 ? [] : ['none of its AddressPools exists'];
  for (const request of requests) {
    const pools = network.slice
      ? (await poolsFor(context, network)).filter((pool) => pool.node !== undefined)
      : [...new Map(request.sources.map(({ pool }) => [pool.name, pool])).values()];
    const held = (await Promise.all(pools.map((pool) => store.findOwned(pool, wanted))))
      .flat()
      .filter(({ address }) => !seen.has(formatAddress(address)))
      .map(({ pool, address, rival }) => ({
        rival,
        cidr: { ...address, prefix: (network.slice ? request.sources[0].range : pool).subnet.prefix },
      }));
    const match = held.find(
      ({ cidr }) => previous?.some((each) => sameAddress(each, cidr) && each.prefix === cidr.prefix) ?? true,
    );
    if (!match) {
      const names = pools.map(({ name }) => name).join(' or ');
      problems.push(
        held[0]
          ? `its address ${formatCidr(held[0].cidr)} is not in prevResult`
          : `pool ${names} has no entry for it`,
      );
      continue;
    }
    const [address, rival] = [formatAddress(match.cidr), match.rival];
    seen.add(address);
    if (rival)
      problems.push(`its address ${address} is reserved for ${describeOwner(rival.ref, rival.ifName)}`);
    else needed--;
  }
  if (needed <= 0 && requests.length > 0) return;
  const subject = `interface ${attachment.ifName} of container ${attachment.containerId}`;
  throw new CniError(Code.invalidConfig, `${subject} is not as ADD left it: ${problems.join('; ')}`);
}

/** Selectors and ranges may have changed since the ADD, so the families are those that it is known to have given. */
async function usedSources(
  context: Context,
  network: Network,
  { pools, intact }: History,
  previous: readonly Cidr[] = [],
) {
  const earlier = pools.map((pool): Source => ({
    pool,
    range: { subnet: pool.subnet, allowed: [], routes: [], nodeSelector: [] },
  }));
  const all = [...(await namedSourcesFor(context, network)), ...earlier];
  const given = [...intact.map(({ address }) => address), ...previous];
  const families = new Set(
    given.filter((each) => all.some(({ pool }) => contains(pool.subnet, each))).map(({ family }) => family),
  );
  return families.size > 0 ? all.filter(({ pool }) => families.has(pool.subnet.family)) : all;
}
