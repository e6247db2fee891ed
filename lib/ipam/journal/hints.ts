import { type Address, formatAddress, parseAddress } from '../../address/address.ts';
import { digestOf } from '../../records/names.ts';
import type { AddressRecord } from '../../store/allocation.ts';
import type { Owner } from '../../store/owner.ts';
import type { JournalFiles } from './files.ts';

/**
 * The addresses that this node last gave to each pod name and interface. No object lists those of the address layout,
 * so this is how a pod's next sandbox finds them without a search. A hint may be wrong: the record decides.
 */
export class Hints {
  readonly #files: JournalFiles;
  readonly #kubeconfig: string;

  constructor(files: JournalFiles, kubeconfig: string) {
    this.#files = files;
    this.#kubeconfig = kubeconfig;
  }

  get(owner: Owner): Address[] {
    return (this.#files.linked(this.#nameOf(owner))?.split(',') ?? []).flatMap(
      (text) => parseAddress(text) ?? [],
    );
  }

  set(owner: Owner, addresses: readonly Address[]): void {
    this.#files.link(this.#nameOf(owner), addresses.map(formatAddress).join());
  }

  forget(owner: Owner): void {
    this.#files.unlink(this.#nameOf(owner));
  }

  /** Once in each boot, since the journal may have been wiped, or records migrated. */
  async complete(listRecords: () => Promise<AddressRecord[]>): Promise<void> {
    const [marker, boot] = [`hints@${digestOf(this.#kubeconfig)}`, `boot-${this.#files.boot()}`];
    if (this.#files.linked(marker) === boot) return;
    const records = (await listRecords()).filter(({ owner }) => owner.kind === 'sandbox');
    if (this.#files.linked(marker) === boot) return;
    for (const [first, ...others] of Map.groupBy(records, ({ owner }) => this.#nameOf(owner)).values()) {
      const addresses = [first, ...others].flatMap((each) => each?.address ?? []);
      if (first && addresses.length > 0 && this.get(first.owner).length === 0)
        this.set(first.owner, addresses);
    }
    this.#files.link(marker, boot);
  }

  #nameOf({ ref, ifName }: Owner): string {
    return `owner@${digestOf(`${this.#kubeconfig} ${ref} ${ifName ?? ''}`)}`;
  }
}
