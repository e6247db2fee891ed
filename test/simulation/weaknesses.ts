import type { add } from '../../lib/ipam/add.ts';
import { type JournalFiles, NO_JOURNAL_FILES } from '../../lib/ipam/journal/files.ts';
import type { HttpResponse } from '../../lib/kube/transport.ts';
import { RELEASE_MARK } from '../../lib/records/release-mark.ts';
import { RESERVATIONS } from '../harness/client.ts';
import type { ApiServer, Request } from './api-server.ts';
import type { Excuse } from './excuses.ts';
import type { Theme } from './generate.ts';
import { RACES } from './races.ts';
import type { Rule } from './scheduler.ts';

/** One safeguard taken away, outside the product: the server or the node quietly fails to honour it. */
export interface Weakness {
  /** The race that the safeguard is there for. */
  readonly theme: Theme;
  /** Answers in the server's place, or returns undefined to leave the request to it. */
  readonly serve?: (request: Request, server: ApiServer, host: string) => HttpResponse | undefined;
  /** Replaces some of what a node's journal folder does. */
  readonly files?: (real: JournalFiles) => Partial<JournalFiles>;
  readonly hidesClosings?: boolean;
  /** Edits a request as if its sender had written it so. */
  readonly send?: (request: Request) => void;
  /** Stands in for the product's ADD. */
  readonly add?: (real: typeof add) => typeof add;
  /** The run goes on past every other rule. */
  readonly only?: Rule;
  readonly denied?: Excuse;
}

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
  (plural: string, reader = 'n0'): Weakness['serve'] =>
  (request, server, host) => {
    if (request.method !== 'GET' || request.plural !== plural || host !== reader) return undefined;
    const cached = { ...request, query: new URLSearchParams({ resourceVersion: '0' }) };
    return server.handle(cached, server.writesSince(server.now() - (plural === 'pods' ? 300 : 40)));
  };

export const WEAKNESSES: Record<string, Weakness> = {
  'pool-version': { theme: RACES['two-pools-one-address'], serve: ignoreVersion('ippools') },
  'reservation-update-version': {
    theme: RACES['takeover-beside-rest'],
    serve: ignoreVersion(RESERVATIONS),
  },
  'reservation-delete-version': { theme: RACES['takeover-beside-del'], serve: keepPreconditions('uid') },
  'reservation-delete-preconditions': { theme: RACES['takeover-beside-del'], serve: keepPreconditions() },
  'reservation-exists': {
    theme: RACES['two-pools-one-address'],
    serve(request, server) {
      if (request.method === 'POST' && request.plural === RESERVATIONS) server.put(request, undefined);
      return undefined;
    },
  },
  'reservation-rewrite': {
    theme: RACES['takeover-beside-del'],
    serve(request, server) {
      const stored = request.method === 'PUT' && request.plural === RESERVATIONS && server.find(request);
      const current = stored && stored.metadata.resourceVersion === request.body.metadata.resourceVersion;
      return current ? { status: 200, body: JSON.stringify(request.body) } : undefined;
    },
  },
  'claim-version': {
    theme: RACES['two-requests-for-one-claim'],
    serve: ignoreVersion('ipamclaims'),
  },
  fence: {
    theme: RACES['del-beside-add'],
    serve(request) {
      if (request.plural === 'ippools')
        delete request.body?.metadata.annotations?.['whereabouts.cni.cncf.io/fence'];
      return undefined;
    },
  },
  journal: { theme: RACES['del-beside-add'], files: () => NO_JOURNAL_FILES },
  'uncached-pool': { theme: RACES['late-del'], serve: readFromCache('ippools') },
  'uncached-reservation': { theme: RACES['takeover-beside-del'], serve: readFromCache(RESERVATIONS) },
  'uncached-pod': { theme: RACES['add-of-a-replaced-pod'], serve: readFromCache('pods') },
  'uncached-evidence': {
    theme: RACES['takeover-beside-sweep'],
    serve: readFromCache('pods', 'operator'),
  },
  'journal-by-address': { theme: RACES['add-after-a-loss'], files: () => ({ linked: () => undefined }) },
  restorer: { theme: RACES['add-after-a-loss'], files: () => ({ names: () => [] }) },
  'boot-id': { theme: RACES['restore-after-a-reboot'], files: () => ({ boot: () => 'always' }) },
  'restore-fence': {
    theme: RACES['restore-beside-del'],
    files: ({ append }) => ({ append: (name, line) => line.includes('"restoring"') || append(name, line) }),
  },
  'uncached-liveness': { theme: RACES['restore-for-a-pod-that-is-gone'], serve: readFromCache('pods') },
  'release-mark': {
    theme: RACES['restore-after-a-forced-release'],
    serve(request, server) {
      if (request.method !== 'GET') return undefined;
      const response = server.handle(request);
      return { ...response, body: response.body.replaceAll(RELEASE_MARK, 'example.test/mark') };
    },
  },
  'closed-connections': { theme: RACES['version-used-again'], hidesClosings: true },
};
