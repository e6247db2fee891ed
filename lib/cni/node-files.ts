/** The names of what the installer puts on a node. The relay is compiled from this file too. */

/** In the CNI binary directory: what the runtime executes. */
export const PLUGIN_FILE = 'whereabouts';
/** In the CNI binary directory: the single-file plugin. */
export const DIRECT_FILE = 'whereabouts-direct';
/** In the CNI binary directory: holds the host path of whereabouts.d and a newline. */
export const POINTER_FILE = 'whereabouts.dir';

/** In whereabouts.d: where the node agent listens. */
export const SOCKET_FILE = 'agent.sock';
/** The longest path that a unix socket's address holds. */
export const MAX_SOCKET_PATH_BYTES = 107;
