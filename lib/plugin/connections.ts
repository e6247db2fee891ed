import { statSync } from 'node:fs';
import { CniError, Code, quote } from '../cni/error.ts';
import { Api } from '../kube/api.ts';
import type { Access, Credentials } from '../kube/credentials.ts';
import { readKubeconfig } from '../kube/kubeconfig.ts';
import { leanTransport } from '../kube/lean-transport.ts';
import { openStore } from '../store/open.ts';
import type { Store, WriteObserver } from '../store/store.ts';
import { codeOf, messageOf } from '../unknown.ts';

export interface Connection {
  readonly store: Store;
  /** The current credentials, for a watch. */
  readonly access: () => Promise<Access>;
}

/** One warm connection for each kubeconfig. It follows the file, so a new token or CA is used by the next request. */
export class Connections {
  readonly #credentials = new Map<string, { stamp: string; loaded: Promise<Credentials> }>();
  readonly #connections = new Map<string, Connection>();
  readonly #overrides = new Map<string, Credentials>();
  /** Hears of the writes of connections that are opened from now on. */
  observer: WriteObserver | undefined;

  /** Uses these credentials in place of the file's, until called with none. */
  override(path: string, credentials: Credentials | undefined): void {
    if (credentials) this.#overrides.set(path, credentials);
    else this.#overrides.delete(path);
  }

  async open(path: string): Promise<Connection> {
    let credentials = await this.#read(path).catch((error: unknown) => {
      const reason =
        codeOf(error) === 'ENOENT' ? `a file is missing (${messageOf(error)})` : messageOf(error);
      const remedy = 'correct kubernetes.kubeconfig, or check that the installer has run on this node';
      throw new CniError(
        Code.invalidConfig,
        `cannot use the kubeconfig ${quote(path)}: ${reason}; ${remedy}`,
      );
    });
    const key = JSON.stringify([path, credentials.namespace]);
    let connection = this.#connections.get(key);
    if (!connection) {
      const access = async (): Promise<Access> => {
        credentials = await this.#read(path).catch(() => credentials);
        return credentials.access();
      };
      const store = openStore(new Api(leanTransport(access)), credentials.namespace, {
        remember: true,
        observer: this.observer,
      });
      connection = { store, access };
      this.#connections.set(key, connection);
    }
    return connection;
  }

  async #read(path: string): Promise<Credentials> {
    const override = this.#overrides.get(path);
    if (override) return override;
    const { ino, ctimeMs, size } = statSync(path);
    const stamp = `${ino} ${ctimeMs} ${size}`;
    let known = this.#credentials.get(path);
    if (known?.stamp !== stamp) {
      known = { stamp, loaded: readKubeconfig(path) };
      this.#credentials.set(path, known);
      // The cause may pass while the file stays as it is: a CA file that it names, or a lack of descriptors.
      known.loaded.catch(() => this.#credentials.delete(path));
    }
    return known.loaded;
  }
}
