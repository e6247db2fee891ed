import type { HttpResponse } from '../../lib/kube/transport.ts';
import type { ApiServer, Request } from './api-server.ts';
import { RESERVATIONS } from './cluster.ts';
import type { Theme } from './generate.ts';

/** One safeguard taken away, outside the product: the server or the node quietly fails to honour it. */
export interface Weakness {
  /** Where to look, which only makes the search shorter. */
  readonly theme: Theme;
  /** Answers in the server's place, or returns undefined to leave the request to it. */
  readonly serve?: (request: Request, server: ApiServer, byNode: boolean) => HttpResponse | undefined;
  readonly losesNotes?: boolean;
}

const OVERLAPPING: Theme = { layout: 'overlapping', feature: 'plain', operator: false };

const ignoreVersion =
  (plural: string): Weakness['serve'] =>
  (request, server) => {
    const stored =
      request.plural === plural && ['PUT', 'PATCH'].includes(request.method) && server.find(request);
    if (!stored) return undefined;
    const { uid, resourceVersion } = stored.metadata;
    const metadata = { ...request.body.metadata, uid, resourceVersion };
    return server.handle({ ...request, body: { ...request.body, metadata } });
  };

const keepPreconditions =
  (...fields: string[]): Weakness['serve'] =>
  (request, server) => {
    if (request.method !== 'DELETE') return undefined;
    const preconditions = Object.fromEntries(
      fields.map((field) => [field, request.body.preconditions[field]]),
    );
    return server.handle({ ...request, body: { preconditions } });
  };

const readFromCache =
  (plural: string, mostLag = 6) =>
  (request: Request, server: ApiServer) =>
    request.method === 'GET' && request.plural === plural
      ? server.handle(
          { ...request, query: new URLSearchParams({ resourceVersion: '0' }) },
          Math.floor(server.now()) % (mostLag + 1),
        )
      : undefined;

export const WEAKNESSES: Record<string, Weakness> = {
  'pool-version': { theme: OVERLAPPING, serve: ignoreVersion('ippools') },
  'reservation-update-version': {
    theme: { ...OVERLAPPING, feature: 'rest' },
    serve: ignoreVersion(RESERVATIONS),
  },
  'reservation-delete-version': { theme: OVERLAPPING, serve: keepPreconditions('uid') },
  'reservation-delete-preconditions': { theme: OVERLAPPING, serve: keepPreconditions() },
  'reservation-exists': {
    theme: OVERLAPPING,
    serve(request, server) {
      if (request.method === 'POST' && request.plural === RESERVATIONS) server.put(request, undefined);
      return undefined;
    },
  },
  'reservation-rewrite': {
    theme: OVERLAPPING,
    serve(request, server) {
      const stored = request.method === 'PUT' && request.plural === RESERVATIONS && server.find(request);
      const current = stored && stored.metadata.resourceVersion === request.body.metadata.resourceVersion;
      return current ? { status: 200, body: JSON.stringify(request.body) } : undefined;
    },
  },
  'claim-version': {
    theme: { layout: 'single', feature: 'claims', operator: false },
    serve: ignoreVersion('ipamclaims'),
  },
  fence: {
    theme: { layout: 'single', feature: 'plain', operator: false },
    serve(request) {
      if (request.plural === 'ippools')
        delete request.body?.metadata.annotations?.['whereabouts.cni.cncf.io/fence'];
      return undefined;
    },
  },
  notes: { theme: OVERLAPPING, losesNotes: true },
  'uncached-pool': { theme: OVERLAPPING, serve: readFromCache('ippools') },
  'uncached-reservation': { theme: OVERLAPPING, serve: readFromCache(RESERVATIONS) },
  'uncached-pod': { theme: OVERLAPPING, serve: readFromCache('pods') },
  'uncached-evidence': {
    theme: { layout: 'single', feature: 'plain', operator: true },
    serve: (request, server, byNode) => (byNode ? undefined : readFromCache('pods', 20)(request, server)),
  },
};
