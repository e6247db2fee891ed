import { expect, test } from 'vitest';
import { PODS } from '../../lib/records/pod.ts';
import { RESERVATIONS } from '../harness/client.ts';
import { refusal } from './api-server.ts';
import { POD_NAMESPACE } from './cluster.ts';
import { EXCUSES } from './excuses.ts';
import { runSeed } from './explore.ts';
import { RACES } from './races.ts';
import { RULES } from './scheduler.ts';
import { Tally } from './tally.ts';
import { WEAKNESSES, type Weakness } from './weaknesses.ts';

const theme = RACES['late-del'];

const answering = (change, race = theme): Weakness => ({
  theme: race,
  add:
    (add) =>
    async (...call) =>
      change(await add(...call)),
});
const plus = (offset) => (leases) =>
  leases.map((lease) => ({ ...lease, address: { ...lease.address, value: lease.address.value + offset } }));
const patchingPools = (change): Weakness => ({
  theme,
  send: (request) =>
    void (request.method === 'PATCH' && request.plural === 'ippools' && change(request.body)),
});

/** The rule, what its message must say, and a fault that the product does not have. */
const FAULTS: [string, string, Weakness][] = [
  ['duplicate', 'both have 10.0.0.1', WEAKNESSES['reservation-exists']],
  ['unrecorded', 'without its entry', WEAKNESSES['pool-version']],
  ['unrecorded', 'without its reservation', WEAKNESSES['reservation-exists']],
  ['unrecorded', 'without its line in the claim', WEAKNESSES['claim-version']],
  ['own-address', 'on the same node', WEAKNESSES['journal-by-address']],
  [
    'unrestored',
    'its node says nothing',
    { theme: RACES['back-to-an-earlier-sandbox'], files: WEAKNESSES.restorer.files },
  ],
  [
    'unrestored',
    'although its claim lists it',
    {
      theme: RACES['claim-after-a-loss'],
      serve: ({ method }, _, host) =>
        host === 'operator' && method !== 'GET' ? refusal(403, 'Forbidden') : undefined,
    },
  ],
  ['restore', 'was restored after its end', WEAKNESSES['boot-id']],
  ['restore', 'after its release by force', WEAKNESSES['release-mark']],
  [
    'changed',
    'had 10.0.0.1 and got 10.0.0.2',
    {
      theme: { ...RACES['repeated-add-with-the-forks-role'], forkRole: false },
      add: (add) => async (context, network, attachment, requested) => {
        const repeated = context.journal.recall(attachment).grants.length > 0;
        return plus(repeated ? 1n : 0n)(await add(context, network, attachment, requested));
      },
    },
  ],
  ['answer', 'the wrong number', answering(() => [])],
  ['answer', 'outside the ranges', answering(plus(4n))],
  ['answer', 'it requested 10.0.0.1', answering(plus(1n), RACES['two-pods-request-one-address'])],
  [
    'unrested',
    'freed without its rest',
    {
      theme: RACES['takeover-beside-rest'],
      send(request) {
        const { body } = request;
        if (body?.spec?.containerid?.startsWith('hold:')) body.spec.containerid = 'c0';
        const allocations = body?.spec?.allocations ?? {};
        for (const key in allocations) if (allocations[key]?.id.startsWith('hold:')) allocations[key] = null;
      },
    },
  ],
  ['dropped', 'now has ["someone",null,{', patchingPools((body) => (body.spec = { enable_l3: null }))],
  [
    'dropped',
    'now has ["someone",false,null]',
    patchingPools((body) => (body.spec = { allocations: { 'not-an-offset': null } })),
  ],
  [
    'dropped',
    'now has [null,false,{',
    patchingPools((body) => (body.metadata.annotations = { 'example.test/owner': null })),
  ],
  ['request', 'sends PATCH ippools', patchingPools((body) => delete body.metadata.resourceVersion)],
  ['request', 'sends DELETE', { theme, send: ({ body }) => void delete body?.preconditions?.uid }],
  [
    'request',
    'lists pods',
    { theme, add: () => (context) => context.store.api.list(PODS, POD_NAMESPACE).then(() => []) },
  ],
  ['crash', 'TypeError', answering((leases) => leases[9].address)],
  ['hang', 'will never happen', answering(() => new Promise(() => {}))],
  [
    'stuck',
    'a DEL fails',
    { theme, serve: ({ method }) => (method === 'DELETE' ? refusal(403, 'Forbidden') : undefined) },
  ],
  ['quota', 'whose quota is 2', WEAKNESSES['quota-list-after-the-write']],
  ['offer', 'which it did not offer', WEAKNESSES['pool-watch']],
  ['leak', 'after its DEL', WEAKNESSES.fence],
  [
    'leak',
    "after the operator's sweeps",
    {
      theme,
      serve: ({ method, plural, name }) =>
        method === 'DELETE' && plural === RESERVATIONS ? refusal(404, 'NotFound', name) : undefined,
    },
  ],
];

test.each(FAULTS)('the rule %s can say: %s', async (rule, message, fault) => {
  let said;
  for (let seed = 1; seed <= 1000 && !said?.includes(message); seed++)
    said = (await runSeed(seed, fault.theme, { ...fault, only: rule })).violation?.message;
  expect(said).toContain(message);
  expect(said).toMatch(new RegExp(`^${rule}: `));
});

test('every rule is shown to fire', () => {
  expect(new Set(FAULTS.map(([rule]) => rule))).toEqual(new Set(RULES));
});

test('an excuse is reported when no run needs it, and when too many do', async () => {
  const tally = new Tally();
  const others = Object.keys(EXCUSES).filter((name) => name !== 'left-without-journal');
  for (let run = 0; run < 1000; run++)
    tally.add({ counts: new Map(), excuses: new Set(run === 0 ? others : ['create-after-entry']) });
  expect(await tally.unused()).toEqual(['left-without-journal is never used']);
  expect(tally.overused()).toEqual([expect.stringMatching(/^create-after-entry excuses 1000 of 1000 runs/)]);
});
