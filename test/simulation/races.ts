import type { Theme } from './generate.ts';
import type { Action, PodPlan } from './plan.ts';

const create = (node: number, more: Partial<PodPlan> = {}): Action => ({
  do: 'create',
  node,
  networks: ['a'],
  ...more,
});
const start = { do: 'start' } as const;
const add = (back = 0) => ({ do: 'add', back }) as const;
const del = (back = 0): Action => ({ do: 'del', back });
const meanwhile = (action: Action) => ({ ...action, overlaps: true }) as Action;
const deletePod: Action = { do: 'delete' };
const report: Action = { do: 'report' };
const sweeps: Action[] = [{ do: 'sweep' }, { do: 'sweep' }];

const PLAIN = { layout: 'single', feature: 'plain' } as const;
const STICKY = { layout: 'single', feature: 'sticky' } as const;
const claimed = (node: number) => create(node, { claim: 'vm' });

/**
 * Short scripts that aim at one race each. The seed still chooses the nodes, the pace and each request's fate, so a
 * script goes on finding its race when the requests change. Every fault that was found gets one.
 */
export const RACES = {
  'del-beside-add': { ...PLAIN, scripts: { ant: [create(0), meanwhile(start), del()] } },
  'add-beside-del': { ...PLAIN, scripts: { ant: [create(0), start, meanwhile(del()), add()] } },
  'takeover-beside-del': {
    ...PLAIN,
    scripts: { ant: [create(0), start, meanwhile(del()), create(1), start] },
  },
  'takeover-beside-rest': {
    ...PLAIN,
    feature: 'rest',
    scripts: { ant: [create(0), start, meanwhile(del()), create(1), start] },
  },
  'del-beside-two-takeovers': {
    ...PLAIN,
    feature: 'rest',
    scripts: {
      ant: [create(0), start, meanwhile({ ...start, direct: true }), { ...add(), direct: true }, del()],
    },
  },
  'takeover-beside-sweep': {
    ...PLAIN,
    scripts: { ant: [create(0), start, report, deletePod, create(1), start], 'operator-1': sweeps },
  },
  'sweep-beside-the-add-of-a-deleted-pod': {
    layout: 'dual-stack',
    feature: 'plain',
    scripts: { ant: [create(0), meanwhile(start), deletePod], 'operator-1': sweeps },
  },
  'add-of-a-replaced-pod': {
    ...PLAIN,
    scripts: { ant: [create(0), meanwhile(start), create(1), start, add(1)] },
  },
  'old-add-and-del-after-a-takeover': {
    ...PLAIN,
    scripts: {
      ant: [create(0, { withoutUid: true }), start, create(1), start, add(1), del(1), { do: 'pause' }],
      bee: [create(1), start, del(), start, del(), start],
    },
  },
  'sweep-after-the-del-of-a-running-pod': {
    ...PLAIN,
    scripts: { ant: [create(0), start, report, del(), del()], 'operator-1': [...sweeps, ...sweeps] },
  },
  'late-del': { ...PLAIN, scripts: { ant: [create(0), start, create(1), start, del(1)] } },
  'late-add-after-two-dels': { ...PLAIN, scripts: { ant: [create(0), start, del(), start, del(1), add(1)] } },
  'repeated-add-with-the-forks-role': {
    ...PLAIN,
    forkRole: true,
    scripts: { ant: [create(0), start, add()] },
  },
  'repeated-add-past-the-agent-with-the-forks-role': {
    ...PLAIN,
    forkRole: true,
    scripts: { ant: [create(0), start, del(), { ...start, direct: true }, add()] },
  },
  'repeated-add-after-a-gc-with-the-forks-role': {
    ...PLAIN,
    forkRole: true,
    scripts: { ant: [create(0), start, report, { do: 'gc', forgetful: true }, add()] },
  },
  'two-pools-one-address': {
    layout: 'overlapping',
    feature: 'plain',
    scripts: {
      ant: [create(0), start],
      bee: [create(1, { networks: ['b'] }), start],
      cat: [create(1), start],
    },
  },
  'two-adds-beside-a-rival': {
    layout: 'overlapping',
    feature: 'plain',
    scripts: {
      ant: [create(0), meanwhile({ ...start, direct: true }), { ...add(), direct: true }],
      bee: [create(1, { networks: ['b'] }), start, del()],
    },
  },
  'two-pods-request-one-address': {
    layout: 'overlapping',
    feature: 'requested',
    scripts: {
      ant: [create(0, { requested: '10.0.0.1' }), start, del()],
      bee: [create(1, { networks: ['b'], requested: '10.0.0.1' }), start, start],
    },
  },
  'add-of-a-deleted-sticky-pod': {
    ...STICKY,
    scripts: {
      'db-0': [create(0), start, del(), start, deletePod, add(), del(), add(1), create(1), start],
    },
  },
  'late-add-beside-a-sticky-hold': {
    ...STICKY,
    scripts: {
      web: [create(1), start, del()],
      'db-0': [create(0), start, del(), deletePod, add(), create(1), start],
    },
  },
  'scale-down-during-a-restart': {
    ...STICKY,
    scripts: {
      'db-0': [create(0), start, del(), meanwhile(start), { do: 'scale-down' }, create(1), start, del()],
      'operator-1': sweeps,
    },
  },
  'claim-deleted-during-an-add': {
    layout: 'dual-stack',
    feature: 'claims',
    scripts: {
      ant: [claimed(0), meanwhile(start), { do: 'delete-claim' }],
      bee: [claimed(1), start],
      'operator-1': sweeps,
    },
  },
  'rollback-beside-a-shared-claim': {
    layout: 'single',
    feature: 'claims',
    scripts: {
      ant: [create(0, { claim: 'kept' }), meanwhile({ ...start, direct: true }), { ...add(), direct: true }],
      bee: [create(1, { claim: 'kept' }), start, { do: 'delete-claim' }],
    },
  },
  'retained-claim-on-a-resting-address': {
    layout: 'single',
    feature: 'claims',
    reuseDelay: '1h',
    scripts: { ant: [create(0), start, del(), create(0, { claim: 'kept', requested: '10.0.0.1' }), start] },
  },
  'two-requests-for-one-claim': {
    layout: 'single',
    feature: 'claims',
    scripts: {
      ant: [create(0, { claim: 'vm', requested: '10.0.0.1' }), start],
      bee: [create(1, { claim: 'vm', requested: '10.0.0.2' }), start],
    },
  },
  'two-pods-fill-one-claim': {
    layout: 'first-available',
    feature: 'claims',
    scripts: {
      ant: [create(0), start, meanwhile(del()), claimed(0), start],
      bee: [create(1), start, claimed(1), start],
    },
  },
} satisfies Record<string, Theme>;
