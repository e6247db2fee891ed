import { GROUP } from '../records/kinds.ts';
import { isNodeRestriction } from '../records/restriction.ts';
import { isObject, tryJson } from '../unknown.ts';
import type { KubeObject, Resource } from './resource.ts';
import type { HttpResponse } from './transport.ts';

/**
 * - `unavailable`: no usable answer in the time allowed. A write may have happened, or may yet.
 * - `refused`: our credentials or permissions, or the server's certificate.
 * - `restricted`: the node restriction keeps this node from the write.
 * - `no-such-kind`: the server does not serve this resource.
 * - `too-large`: etcd will not store the object.
 * - `rejected`: any other definite no.
 */
export type ApiErrorKind =
  'unavailable' | 'refused' | 'restricted' | 'no-such-kind' | 'too-large' | 'rejected';

export class ApiError extends Error {
  readonly kind: ApiErrorKind;
  readonly status: number | undefined;

  constructor(kind: ApiErrorKind, message: string, status?: number) {
    super(message);
    this.kind = kind;
    this.status = status;
  }
}

export const isApiError = (error: unknown, ...kinds: ApiErrorKind[]): error is ApiError =>
  error instanceof ApiError && kinds.includes(error.kind);

export const isForbidden = (error: unknown): boolean => error instanceof ApiError && error.status === 403;

function textOf({ body }: HttpResponse): string {
  const status = tryJson(body);
  return isObject(status) && typeof status.message === 'string' ? status.message : body;
}

export const reasonOf = (response: HttpResponse): string =>
  `${textOf(response).trim().slice(0, 500)} (HTTP ${response.status})`;

/** The node restriction's own words, if it has denied the request. */
export function denialIn(response: HttpResponse): string | undefined {
  const pattern = /ValidatingAdmissionPolicy '([^']+)' with binding '[^']+' denied request: (.{1,1000})/;
  const [, policy = '', reason] = pattern.exec(textOf(response)) ?? [];
  return isNodeRestriction(policy) ? reason : undefined;
}

/** A 404 also comes for a missing CRD or namespace, or from a proxy. Only one that names the object proves it absent. */
export function saysAbsent(response: HttpResponse, name: string): boolean {
  if (response.status !== 404) return false;
  const status = tryJson(response.body);
  return isObject(status) && isObject(status.details) && status.details.name === name;
}

export const saysTooLarge = ({ status, body }: HttpResponse): boolean =>
  status === 413 || (status === 500 && /request is too large|message larger than max/.test(body));

/** A 422 also comes for a bad name or label, and from a webhook or an admission policy. */
function saysSchemaForbids(response: HttpResponse): boolean {
  const status = tryJson(response.body);
  if (response.status !== 422 || !isObject(status) || !isObject(status.details)) return false;
  const causes = Array.isArray(status.details.causes) ? status.details.causes.filter(isObject) : [];
  return (
    !String(status.message).startsWith('admission webhook') &&
    causes.some(({ field }) => typeof field === 'string' && !field.startsWith('metadata'))
  );
}

/** The error for a reply that retrying will not change. */
export function errorFor(resource: Resource<KubeObject>, action: string, response: HttpResponse): ApiError {
  const { status } = response;
  const failure = `cannot ${action}: ${reasonOf(response)}`;
  const [group = ''] = resource.apiVersion.split('/');
  const crd = `${resource.plural}.${group}`;
  if (status === 401) {
    const remedy = 'check that the installer runs on this node and renews the token, or renew the kubeconfig';
    return new ApiError('refused', `${failure}; the API server refused the credentials: ${remedy}`, status);
  }
  const denial = denialIn(response);
  if (denial) {
    const message = `cannot ${action}: the node restriction denies it, because ${denial}`;
    return new ApiError('restricted', message, status);
  }
  if (status === 403) {
    return new ApiError('refused', `${failure}; grant this account that permission (RBAC)`, status);
  }
  if (saysTooLarge(response)) return new ApiError('too-large', failure, status);
  if (status === 404 && !response.body.includes('"namespaces"')) {
    const remedy = `the CustomResourceDefinition ${crd} is missing: install the CRDs`;
    return new ApiError('no-such-kind', `${failure}; ${remedy}`, status);
  }
  if (group === GROUP && saysSchemaForbids(response)) {
    const remedy = `the CustomResourceDefinition ${crd} has the wrong schema: install the CRDs of this release`;
    return new ApiError('rejected', `${failure}; ${remedy}`, status);
  }
  return new ApiError('rejected', failure, status);
}
