import type { Address } from '../address/address.ts';
import { exposeGetters } from '../compact.ts';
import type { ReportedInterface } from '../records/pod.ts';

type PackedInterface = [network: string | null, ifName: string | null, ...addresses: string[]];
type Packed = [primary: string[], ...interfaces: PackedInterface[]];

const pack = ({ family, value }: Address): string => `${family}${value.toString(16)}`;

const unpack = (text: string): Address => ({
  family: text.startsWith('4') ? 4 : 6,
  value: BigInt(`0x${text.slice(1)}`),
});

/** The addresses that a pod reports, kept as one text. As objects they would be half of all that is kept of a pod. */
export class PodAddresses {
  readonly #text: string;

  constructor(interfaces: readonly ReportedInterface[], primary: readonly Address[]) {
    const packed = interfaces.map(({ network = null, ifName = null, addresses }): PackedInterface => [
      network,
      ifName,
      ...addresses.map(pack),
    ]);
    this.#text = JSON.stringify([primary.map(pack), ...packed] satisfies Packed);
    exposeGetters(this);
  }

  get interfaces(): readonly ReportedInterface[] {
    const [, ...interfaces] = JSON.parse(this.#text) as Packed;
    return interfaces.map(([network, ifName, ...addresses]) => ({
      network: network ?? undefined,
      ifName: ifName ?? undefined,
      addresses: addresses.map(unpack),
    }));
  }

  get primary(): readonly Address[] {
    const [primary] = JSON.parse(this.#text) as Packed;
    return primary.map(unpack);
  }
}
