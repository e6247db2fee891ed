// What the two HTTP clients share.
import { codeOf, messageOf } from '../unknown.ts';
import { VERSION } from '../version.ts';
import { ApiError } from './api-error.ts';

export const USER_AGENT = `whereabouts-ts/${VERSION}`;
export const MAX_CONNECTIONS = 32;
/** Go trusts every certificate that it is given as an authority. OpenSSL would want a self-signed one. */
export const GO_TRUST = { allowPartialTrustChain: true };

const HOPELESS = /CERT|^UNABLE_TO_(VERIFY|GET)|^ERR_OSSL|^ERR_INVALID_CHAR$|UNKNOWN_CA/;

export class Silence extends Error {
  constructor(waitedMs: number) {
    super(`no answer in ${Math.round(waitedMs)} ms`);
  }
}

/** An `ApiError` where trying again is of no use. */
export function transportError(server: string, error: unknown): Error {
  const problem = `${server}: ${messageOf(error) || (codeOf(error) ?? 'no connection')}`;
  return HOPELESS.test(codeOf(error) ?? '')
    ? new ApiError('refused', `${problem}; check the kubeconfig's certificate authority and credentials`)
    : new Error(problem, { cause: error });
}
