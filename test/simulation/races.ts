import type { Theme } from './generate.ts';
import type { Action, Loss, PodPlan, PoolEdit } from './plan.ts';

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
const lose = (what: Loss['what'] = 'everything'): Action => ({ do: 'lose', what, pick: 0 });
const restore = (node = 0): Action => ({ do: 'restore', node });
const backUp: Action = { do: 'back-up' };
const rollBack: Action = { do: 'roll-back' };
const force: Action = { do: 'force' };
/** Steps that only take time, in a pod that has no address to report. */
const idle = (steps: number) => Array<Action>(steps).fill(report);
const pause: Action = { do: 'pause' };

const PLAIN = { layout: 'single', feature: 'plain' } as const;
const STICKY = { layout: 'single', feature: 'sticky' } as const;
const NOTED = { ...PLAIN, journal: true } as const;
const CONTAINERS = { ...NOTED, feature: 'containers' } as const;
const MIGRATING = { ...PLAIN, storage: 'mixed' } as const;
const toAndFro = ['address', 'ippool', 'address', 'ippool'].map((to) => ({ do: 'migrate', to }) as Action);
const setLayout = (to: 'ippool' | 'address'): Action => ({ do: 'set-layout', to });
const NAMED = { ...PLAIN, named: true } as const;
const editPool = (how: PoolEdit): Action => ({ do: 'edit-pool', how });
const rush = {
  ant: [create(0), start],
  bee: [create(1), start],
  cat: [create(0), start],
  dog: [create(1), start],
};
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
      ant: [create(0, { withoutUid: true }), start, create(1), start, add(1), del(1)],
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
  'add-beside-a-slow-add': {
    ...NOTED,
    scripts: {
      ant: [create(0), meanwhile({ ...start, direct: true }), ...idle(3), { ...add(), direct: true }],
    },
  },
  'add-beside-a-slow-add-with-an-additional-address': {
    ...NOTED,
    scripts: {
      ant: [
        create(0, { requested: '10.0.0.6' }),
        meanwhile({ ...start, direct: true }),
        ...idle(3),
        { ...add(), direct: true },
      ],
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
  'sticky-turned-on-before-a-del': {
    ...PLAIN,
    forkRole: false,
    scripts: {
      'db-0': [create(0), start, report, { do: 'make-sticky' }, del(), deletePod, create(1), start],
      'db-1': [create(1), start, del(), deletePod, create(0), start],
      'operator-1': sweeps,
    },
  },
  'sticky-turned-on-before-a-pod-vanishes': {
    ...PLAIN,
    forkRole: false,
    scripts: {
      'db-0': [create(0), start, report, { do: 'make-sticky' }, deletePod, ...sweeps, create(1), start],
      web: [create(1), start],
    },
  },
  'refusals-on-a-full-range': {
    ...PLAIN,
    scripts: {
      ant: [create(0, { networks: ['a', 'a', 'a', 'a'] }), start, del()],
      bee: [create(1), start, del(), meanwhile(start), del(), start],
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
  'add-after-a-loss': {
    ...NOTED,
    scripts: {
      ant: [create(0), start, lose(), pause],
      bee: [create(0), pause, start],
      cat: [create(1), pause, start],
    },
  },
  'loss-beside-two-adds': {
    ...NOTED,
    scripts: { ant: [create(0), start], bee: [create(0), start], admin: [lose(), lose()] },
  },
  'takeover-of-a-neighbours-lost-address': {
    ...NOTED,
    scripts: { ant: [create(0), start, lose()], bee: [create(1), pause, start, create(0), start] },
  },
  'restore-after-a-reboot': {
    ...NOTED,
    scripts: { ant: [create(0), start, { do: 'reboot' }, lose(), restore(), start] },
  },
  'restore-for-a-pod-that-is-gone': {
    ...NOTED,
    scripts: { ant: [create(0), start, lose(), deletePod, restore()] },
  },
  'restore-beside-del': {
    ...NOTED,
    scripts: { ant: [create(0), start, lose(), meanwhile(restore()), { ...del(), direct: true }] },
  },
  'restore-beside-a-new-sandbox': {
    ...NOTED,
    scripts: { ant: [create(0), start, lose(), meanwhile(restore()), { ...start, direct: true }, del(1)] },
  },
  'restore-beside-a-new-pod': {
    ...NOTED,
    scripts: { ant: [create(0), start, lose(), meanwhile(restore()), create(1), start, del(1)] },
  },
  'back-to-a-resting-address': {
    ...NOTED,
    reuseDelay: '200ms',
    scripts: {
      ant: [create(0), start, del(), backUp, pause, start, rollBack, restore()],
      'operator-1': [pause, ...sweeps],
    },
  },
  'back-to-an-earlier-sandbox': {
    ...NOTED,
    scripts: { ant: [create(0), start, report, backUp, del(), start, rollBack, restore(), del(1)] },
  },
  'back-to-an-earlier-owner': {
    ...NOTED,
    scripts: {
      ant: [create(0), start, report, backUp, del(), deletePod],
      bee: [create(1), pause, start, rollBack, restore(1), ...sweeps, restore(1)],
    },
  },
  'old-add-after-a-rollback': {
    ...NOTED,
    scripts: { ant: [create(0), start, backUp, start, rollBack, add(1)] },
  },
  'back-to-an-earlier-pod-without-reservations': {
    ...NOTED,
    layout: 'unreserved',
    scripts: { ant: [create(0), start, create(1), backUp, start, rollBack, restore(1)] },
  },
  'restore-by-a-replaced-pod-without-a-uid': {
    ...NOTED,
    scripts: {
      ant: [create(0, { withoutUid: true }), meanwhile(start), create(1), start, restore(), del(1)],
    },
  },
  'restore-for-a-replaced-pod-without-a-uid': {
    ...NOTED,
    scripts: {
      ant: [create(0, { withoutUid: true }), meanwhile(start), create(1), pause, lose(), restore()],
    },
  },
  'additional-address-of-an-earlier-pod': {
    ...PLAIN,
    scripts: { ant: [create(0, { requested: '10.0.0.6' }), start, create(1), start, del(), start] },
  },
  'add-across-a-rollback': {
    ...NOTED,
    layout: 'unreserved',
    scripts: {
      ant: [create(0, { requested: '10.0.0.2' }), pause, ...idle(4), meanwhile(start), ...idle(1), rollBack],
      bee: [create(1, { requested: '10.0.0.2' }), pause, ...idle(7), start],
      cat: [create(0), start, pause, backUp, del()],
    },
  },
  'version-used-again': {
    ...NOTED,
    layout: 'unreserved',
    scripts: {
      ant: [create(0), start, pause, backUp, del(), rollBack],
      bee: [create(1), pause, ...idle(5), start],
      cat: [create(0, { requested: '10.0.0.2' }), pause, ...idle(9), start],
    },
  },
  'restore-after-a-forced-release': {
    ...NOTED,
    scripts: {
      ant: [create(0), start, report, meanwhile(restore()), force, restore()],
      'operator-1': sweeps,
    },
  },
  'forced-release-of-a-container': { ...CONTAINERS, scripts: { ant: [create(0), start, force, restore()] } },
  'containers-after-a-loss': {
    ...CONTAINERS,
    scripts: {
      ant: [create(0), start, lose(), meanwhile(restore()), del()],
      bee: [create(0), start, restore()],
      'operator-1': sweeps,
    },
  },
  'claim-after-a-loss': {
    ...NOTED,
    feature: 'claims',
    scripts: { ant: [claimed(0), start, del(), deletePod, lose()] },
  },
  'repeated-add-after-a-change-of-layout': {
    ...NOTED,
    storage: 'mixed',
    scripts: {
      ant: [
        create(0),
        setLayout('address'),
        start,
        setLayout('ippool'),
        start,
        setLayout('address'),
        add(),
        setLayout('ippool'),
        add(),
      ],
    },
  },
  'dual-stack-takeover-beside-a-migration': {
    ...MIGRATING,
    layout: 'dual-stack',
    scripts: { ant: [create(0, { networks: ['a', 'a'] }), start, start, del()], admin: toAndFro },
  },
  'shared-claim-after-a-loss': {
    ...NOTED,
    feature: 'claims',
    scripts: {
      bee: [claimed(0), start],
      ant: [...idle(3), claimed(0), start, del(), create(0), pause, lose(), start],
    },
  },
  'restore-beside-a-repeated-add': {
    ...NOTED,
    scripts: {
      ant: [create(0), start, lose('reservation'), meanwhile(restore()), { ...add(), direct: true }],
    },
  },
  'restart-beside-del': {
    ...NOTED,
    scripts: { ant: [create(0), start, meanwhile({ ...del(), direct: true }), start] },
  },
  'del-beside-a-takeover': {
    ...NOTED,
    scripts: { ant: [create(0), start, meanwhile(start), del(), pause], bee: [create(0), start] },
  },
  'late-del-of-a-freed-address': {
    ...NOTED,
    feature: 'requested',
    scripts: {
      ant: [create(0, { requested: '10.0.0.1' }), start, del()],
      bee: [create(1, { requested: '10.0.0.1' }), start, start, start],
    },
  },
  'two-nodes-give-a-sticky-pod-its-first-address': {
    ...STICKY,
    scripts: { 'db-0': [create(0), meanwhile(start), create(1), start, del(1), del(), create(0), start] },
  },
  'two-nodes-give-a-claim-its-first-address': {
    layout: 'dual-stack',
    feature: 'claims',
    scripts: { ant: [create(0, { claim: 'kept' }), start], bee: [create(1, { claim: 'kept' }), start] },
  },
  'del-beside-a-migration': {
    ...MIGRATING,
    scripts: {
      ant: [create(0), start, del(), start, del()],
      bee: [create(1), start, del()],
      admin: toAndFro,
    },
  },
  'takeover-beside-a-migration': {
    ...MIGRATING,
    scripts: { ant: [create(0), start, start, add(), start, del(1)], admin: toAndFro },
  },
  'sticky-pod-beside-a-migration': {
    ...MIGRATING,
    feature: 'sticky',
    scripts: {
      'db-0': [create(0), start, del(), create(1), start, del(), create(0), start],
      admin: toAndFro,
    },
  },
  'del-of-a-failed-add-after-a-migration': {
    ...MIGRATING,
    scripts: { ant: [create(0), { ...start, giveUpMs: 30 }, pause, del()], admin: toAndFro.slice(0, 1) },
  },
  'rush-for-a-quota': { ...NAMED, quota: 2, scripts: rush },
  'dual-stack-rush-for-a-quota': { ...NAMED, layout: 'dual-stack', quota: 3, scripts: rush },
  'adds-beside-pool-edits': {
    ...NAMED,
    scripts: {
      ant: [create(0), start, del(), start, del(), start, del(), start],
      bee: [create(1), start, start, add(), start],
      admin: (['reserve', 'grow', 'shrink', 'drain'] as const).map(editPool),
    },
  },
  'sticky-pod-of-a-draining-pool': {
    ...NAMED,
    feature: 'sticky',
    scripts: {
      'db-0': [
        create(0),
        start,
        del(),
        editPool('shrink'),
        editPool('drain'),
        create(1),
        start,
        del(),
        start,
      ],
    },
  },
} satisfies Record<string, Theme>;
