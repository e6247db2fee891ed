import type { Call } from '../../lib/cni/call.ts';
import { readTopLevel } from '../../lib/config/document.ts';
import type { Logger } from '../../lib/log.ts';
import type { Served } from './calls.ts';

const MAX_FIELD_LENGTH = 1000;

// Both are lenient: the call may have failed because its arguments or its config are invalid.
const argument = (call: Call | undefined, key: string): string | undefined =>
  new RegExp(`(?:^|;)\\s*${key}=([^;]*)`).exec(call?.env.CNI_ARGS ?? '')?.[1];

function networkOf(call: Call | undefined): unknown {
  try {
    return call && readTopLevel(call.stdin).get('name')?.value;
  } catch {
    return undefined;
  }
}

const short = (text: unknown) => (typeof text === 'string' ? text.slice(0, MAX_FIELD_LENGTH) : undefined);

/** One line for each call that the agent did not answer with a success. */
export function logCall(log: Logger, { call, result, code, reason }: Served): void {
  if (result === 'ok') return;
  const fields = {
    verb: short(call?.env.CNI_COMMAND),
    namespace: short(argument(call, 'K8S_POD_NAMESPACE')),
    pod: short(argument(call, 'K8S_POD_NAME')),
    network: short(networkOf(call)),
    interface: short(call?.env.CNI_IFNAME),
    containerId: short(call?.env.CNI_CONTAINERID),
    result,
    code,
    reason: short(reason),
  };
  if (result === 'declined') log.info(fields, 'call left to the single-file plugin');
  else log.warn(fields, 'call failed');
}
