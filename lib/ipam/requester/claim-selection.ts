import { parseAddress } from '../../address/address.ts';
import { contains } from '../../address/cidr.ts';
import { CniError, Code, quote } from '../../cni/error.ts';
import type { Network } from '../../config/network.ts';
import { isApiError, isForbidden } from '../../kube/api-error.ts';
import type { Api } from '../../kube/api.ts';
import type { KubeObject } from '../../kube/resource.ts';
import { IPAM_CLAIMS, servesNetwork } from '../../records/claim.ts';
import { isLegalName } from '../../records/names.ts';
import { interfaceNumber, type Selection, selectionsOf } from '../../records/pod.ts';

/**
 * The name of the IPAMClaim that the pod selects for an interface.
 *
 * Multus does not say which selection a call is for, nor how many default networks it put before them. So `net3` is
 * the third selection or an earlier one, and only their networks tell them apart. Among selections of one network the
 * position decides. If default networks have shifted those, the call for the last of them finds no such selection at
 * its position, and fails the sandbox.
 */
export async function selectedClaim(
  api: Api,
  network: Network,
  pod: KubeObject,
  ifName: string,
): Promise<string | undefined> {
  const selections = selectionsOf(pod);
  const named = selections.findLast((each) => each.ifName === ifName);
  if (named) return named.claim;
  const number = interfaceNumber(ifName);
  const possible = selections.filter((each) => !each.ifName && each.position <= number);
  const placed = possible.find(({ position }) => position === number);
  const claims = new Set(possible.map(({ claim }) => claim));
  if (claims.size <= 1 || placed?.name === network.name) return possible.at(-1)?.claim;

  const fitting = await selectionsOn(api, network, pod, possible);
  const [first] = fitting;
  if (!first || (placed && fitting.includes(placed))) return possible.at(-1)?.claim;
  // A selection without a claim may be on this network too: a definition's name need not be its config's.
  const rivals = placed && !placed.claim ? [...fitting, placed] : fitting;
  const other = rivals.find(({ claim }) => claim !== first.claim);
  if (!other) return first.claim;
  const problem = `cannot tell whether interface ${ifName} is the one with ipam-claim-reference ${quote(first.claim ?? other.claim ?? '')}`;
  throw new CniError(Code.invalidConfig, `${problem}: set "interface" in that selection of the pod`);
}

/** The selections whose definition has this network's name, or is selected with a claim that could be this network's. */
async function selectionsOn(api: Api, network: Network, pod: KubeObject, selections: readonly Selection[]) {
  const definitionOf = ({ namespace, name }: Selection): string => `${namespace}/${name}`;
  const definitions = new Set<string>();
  for (const each of selections) {
    if (each.name === network.name || (each.claim && (await mayServe(api, network, pod, each.claim))))
      definitions.add(definitionOf(each));
  }
  return selections.filter((each) => definitions.has(definitionOf(each)));
}

/** False only when the claim shows that it is another network's. */
async function mayServe(api: Api, network: Network, pod: KubeObject, name: string): Promise<boolean> {
  if (!isLegalName(name)) return true;
  const claim = await api.get(IPAM_CLAIMS, pod.metadata.namespace, name).catch((error: unknown) => {
    if (!isForbidden(error) && !isApiError(error, 'no-such-kind')) throw error;
  });
  if (!claim) return true;
  const listed = (claim.status?.ips ?? []).flatMap((text) => parseAddress(text.split('/')[0] ?? '') ?? []);
  const inSubnets = listed.every((address) => network.ranges.some(({ subnet }) => contains(subnet, address)));
  return servesNetwork(claim, network.name) && inSubnets;
}
