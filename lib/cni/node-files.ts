/** The names of what the installer puts on a node. The relay is compiled from this file too. */

/** In the CNI binary directory: what the runtime executes. */
export const PLUGIN_FILE = 'whereabouts';
/** In the CNI binary directory: the single-file plugin. */
export const DIRECT_FILE = 'whereabouts-direct';
/** In the CNI binary directory: holds the host path of whereabouts.d and a newline. */
export const POINTER_FILE = 'whereabouts.dir';

/** In whereabouts.d: the plugin's credentials. */
export const KUBECONFIG_FILE = 'whereabouts.kubeconfig';
/** In whereabouts.d: the defaults for every network on the node. */
export const FLAT_FILE = 'whereabouts.conf';
/** In whereabouts.d: the node's name in Kubernetes. */
export const NODE_NAME_FILE = 'nodename';
/** In whereabouts.d: where the node agent listens. */
export const SOCKET_FILE = 'agent.sock';
/** The longest path that a unix socket's address holds. */
export const MAX_SOCKET_PATH_BYTES = 107;
