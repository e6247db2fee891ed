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
  /** How far the agents' watches on AddressPools are behind. */
  readonly poolLagMs?: number;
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

const OF_IPPOOLS: Record<string, Weakness> = {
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

const GROUP = 'whereabouts.cni.cncf.io';
const withoutLines =
  (text: string): Weakness['files'] =>
  ({ append }) => ({
    append: (name, line) => line.includes(text) || append(name, line),
  });
const dropping =
  (plural: string, annotation: string): Weakness['send'] =>
  (request) =>
    request.plural === plural && delete request.body?.metadata?.annotations?.[`${GROUP}/${annotation}`];

const OF_SOLE_RECORDS: Record<string, Weakness> = {
  'record-exists': OF_IPPOOLS['reservation-exists'],
  'record-update-version': OF_IPPOOLS['reservation-update-version'],
  'record-delete-version': {
    ...OF_IPPOOLS['reservation-delete-version'],
    theme: RACES['restart-beside-del'],
  },
  'record-delete-preconditions': { theme: RACES['late-del-of-a-freed-address'], serve: keepPreconditions() },
  'record-rewrite': { ...OF_IPPOOLS['reservation-rewrite'], theme: RACES['restart-beside-del'] },
  'record-fence': { theme: RACES['del-beside-a-takeover'], send: dropping(RESERVATIONS, 'fence') },
  attempts: { theme: RACES['del-beside-add'], files: withoutLines('"attempt"') },
  'one-add-stands': {
    theme: RACES['add-beside-a-slow-add-with-an-additional-address'],
    files: withoutLines('"moves"'),
  },
  provisional: {
    theme: RACES['two-nodes-give-a-sticky-pod-its-first-address'],
    send: dropping(RESERVATIONS, 'provisional-for'),
  },
  'list-after-the-write': {
    theme: RACES['two-nodes-give-a-sticky-pod-its-first-address'],
    serve(request, server) {
      if (!request.query?.has('resourceVersionMatch')) return undefined;
      // Its own record is there, but no other that the cache has only just got.
      const { items } = JSON.parse(server.handle(request).body);
      const version = request.query.get('resourceVersion');
      return {
        status: 200,
        body: JSON.stringify({ items: items.filter((each) => each.metadata.resourceVersion === version) }),
      };
    },
  },
};

const OF_MIGRATIONS: Record<string, Weakness> = {
  'migration-mark': { theme: RACES['del-beside-a-migration'], send: dropping(RESERVATIONS, 'migrating') },
  'migration-pool-version': { theme: RACES['takeover-beside-a-migration'], serve: ignoreVersion('ippools') },
  'migration-stamp': {
    theme: RACES['del-of-a-failed-add-after-a-migration'],
    send: dropping('ippools', 'migrated'),
  },
};

const OF_ADDRESS_POOLS: Record<string, Weakness> = {
  'quota-list-after-the-write': {
    ...OF_SOLE_RECORDS['list-after-the-write'],
    theme: RACES['rush-for-a-quota'],
  },
  'quota-count': {
    theme: RACES['dual-stack-rush-for-a-quota'],
    send: dropping(RESERVATIONS, 'provisional-count'),
  },
  'pool-watch': { theme: RACES['adds-beside-pool-edits'], poolLagMs: 150 },
};

const inStorage = (storage: Theme['storage'], weaknesses: Record<string, Weakness>) =>
  Object.entries(weaknesses).map(([name, each]) => [name, { ...each, theme: { ...each.theme, storage } }]);

export const WEAKNESSES: Record<string, Weakness> = Object.fromEntries([
  ...inStorage('ippool', OF_IPPOOLS),
  ...inStorage('address', OF_SOLE_RECORDS),
  ...inStorage('address', OF_ADDRESS_POOLS),
  ...inStorage('mixed', OF_MIGRATIONS),
]);
