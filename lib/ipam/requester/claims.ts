import { type Address, formatAddress, parseAddress, sameAddress } from '../../address/address.ts';
import { type Cidr, formatCidr } from '../../address/cidr.ts';
import { CniError, Code } from '../../cni/error.ts';
import type { Network } from '../../config/network.ts';
import type { Api } from '../../kube/api.ts';
import { IPAM_CLAIMS, type IPAMClaim, servesNetwork } from '../../records/claim.ts';
import { withCondition } from '../../records/conditions.ts';
import { isLegalName } from '../../records/names.ts';

/** A claim may be created just after its pod. */
const CLAIM_WAIT_MS = 3000;

const titleOf = ({ metadata }: IPAMClaim): string => `IPAMClaim ${metadata.namespace ?? ''}/${metadata.name}`;

export async function awaitClaim(
  api: Api,
  network: Network,
  namespace: string,
  name: string,
): Promise<IPAMClaim> {
  const reference = `ipam-claim-reference ${JSON.stringify(name)}`;
  if (!isLegalName(name))
    throw new CniError(Code.invalidConfig, `invalid ${reference}: not the name of an IPAMClaim`);
  if (network.slice) {
    const reason = 'a claim moves between nodes, and a slice stays on one';
    throw new CniError(Code.invalidConfig, `${reference} cannot be used with node_slice_size: ${reason}`);
  }
  const untilMs = api.clock.now() + CLAIM_WAIT_MS;
  for (;;) {
    const claim = await api.get(IPAM_CLAIMS, namespace, name);
    if (claim && servesNetwork(claim, network.name)) return claim;
    if (claim) {
      const problem = `${titleOf(claim)} has spec.network ${JSON.stringify(claim.spec?.network)}`;
      const remedy = `correct it, or set "interface" in the pod's selection if the claim is for another interface`;
      throw new CniError(
        Code.invalidConfig,
        `${problem}, but this network's name is "${network.name}": ${remedy}`,
      );
    }
    if (api.clock.now() >= untilMs) {
      throw new CniError(
        Code.tryLater,
        `IPAMClaim ${namespace}/${name} does not exist: create it, or remove the ${reference}`,
      );
    }
    await api.clock.sleep(200);
  }
}

/** The addresses that the claim lists. What the pod requests must be among them, unless it lists none yet. */
export function claimedAddresses(claim: IPAMClaim, requested: readonly Address[] = []): Address[] {
  const listed = (claim.status?.ips ?? []).map((text) => {
    const address = parseAddress(text.split('/')[0] ?? '');
    if (address) return address;
    throw new CniError(
      Code.invalidConfig,
      `${titleOf(claim)} lists ${JSON.stringify(text)} in status.ips: not an IP address`,
    );
  });
  const other = requested.find((address) => !listed.some((each) => sameAddress(each, address)));
  if (other && listed.length > 0) {
    const problem = `the pod requests ${formatAddress(other)}, but ${titleOf(claim)} has ${listed.map(formatAddress).join(', ')}`;
    throw new CniError(Code.invalidConfig, `${problem}: drop the request, or use a new claim`);
  }
  return listed.filter((address, index) => listed.findIndex((each) => sameAddress(each, address)) === index);
}

/** Always writes, so that a claim deleted or filled by another pod during the call is noticed. */
export async function recordInClaim(api: Api, claim: IPAMClaim, podName: string, addresses: readonly Cidr[]) {
  const { namespace, name, uid } = claim.metadata;
  const allocated = { type: 'IPsAllocated', status: 'True', reason: 'SuccessfulAllocation' } as const;
  for (let current: IPAMClaim | undefined = claim; ; current = await api.get(IPAM_CLAIMS, namespace, name)) {
    if (!current || current.metadata.uid !== uid) {
      throw new CniError(Code.tryLater, `${titleOf(claim)} was deleted during this call`);
    }
    const listed = claimedAddresses(current);
    const agrees =
      listed.length === addresses.length && listed.every((a) => addresses.some((b) => sameAddress(a, b)));
    if (listed.length > 0 && !agrees) {
      throw new CniError(Code.tryLater, `${titleOf(claim)} was given other addresses during this call`);
    }
    const status = {
      ...current.status,
      ips: addresses.map(formatCidr),
      ownerPod: { name: podName },
      conditions: withCondition(
        current.status?.conditions,
        { ...allocated, message: 'The addresses are recorded' },
        api.clock.now(),
      ),
    };
    if ((await api.update(IPAM_CLAIMS, { ...current, status }, 'status')).kind === 'stored') return;
  }
}
