import { LAYOUTS as STORED_LAYOUTS } from '../../lib/config/network.ts';
import {
  type Action,
  type CallPlan,
  type Delay,
  type Fate,
  LOSSES,
  type Plan,
  type PodPlan,
  POOL_EDITS,
  type Step,
} from './plan.ts';
import { Random } from './random.ts';

// Ranges are tiny, so that every address is fought over and used again.
const NARROW = { range: '10.0.0.0/29', range_end: '10.0.0.4' };
const WIDE = { range: '10.0.0.0/28', range_end: '10.0.0.5' };
const NARROW_6 = { range: 'fd00::/125', range_end: 'fd00::4' };
const WIDE_6 = { range: 'fd00::/124', range_end: 'fd00::5' };
const FIRST = { range: '10.0.0.0/29', range_end: '10.0.0.1' };
const SPARE = { range: '10.0.1.0/29', range_end: '10.0.1.2' };
const SPARE_6 = { range: 'fd00:1::/125', range_end: 'fd00:1::2' };

const LAYOUTS = {
  single: { a: NARROW },
  overlapping: { a: NARROW, b: WIDE },
  'dual-stack': { a: { ipRanges: [NARROW, NARROW_6] }, b: { ipRanges: [WIDE, WIDE_6] } },
  'two-ranges': { a: { ipRanges: [NARROW, WIDE] }, b: { ipRanges: [WIDE, WIDE] } },
  'first-available': { a: { range_selection: 'first-available', ipRanges: [FIRST, WIDE] } },
  unreserved: { a: { ...NARROW, enable_overlapping_ranges: false } },
  slices: { a: { range: '10.0.0.0/27', node_slice_size: '/29', network_name: 'sliced' } },
};
const FEATURES = ['plain', 'requested', 'sticky', 'claims', 'rest', 'containers'] as const;

/** `mixed`: nodes differ in their layout. `migrating`: and records are moved, and the layout is changed, meanwhile. */
const STORAGES = ['ippool', 'address', 'mixed', 'migrating'] as const;

/** What a run is about. The seed chooses whatever is left open. */
export interface Theme {
  readonly layout?: keyof typeof LAYOUTS;
  readonly feature?: (typeof FEATURES)[number];
  readonly storage?: (typeof STORAGES)[number];
  readonly forkRole?: boolean;
  readonly journal: boolean;
  readonly loss?: 'none' | 'deletion' | 'rollback';
  readonly reuseDelay?: string;
  /** Network `a` has AddressPools: one with its ranges, and perhaps a spare. */
  readonly named?: boolean;
  readonly quota?: number;
  /** By actor. */
  readonly scripts?: Record<string, Action[]>;
}

export const THEMES = {
  layout: Object.keys(LAYOUTS) as (keyof typeof LAYOUTS)[],
  feature: FEATURES,
  storage: STORAGES,
  loss: ['none', 'deletion', 'rollback'],
};

export function generatePlan(seed: number, theme: Theme = {}): Plan {
  const random = new Random(`plan ${seed}`);
  const layout = theme.layout ?? random.pick(['overlapping', ...THEMES.layout] as const);
  const wanted = theme.feature ?? random.pick(['plain', ...FEATURES] as const);
  const refused = { slices: ['sticky', 'claims'], unreserved: ['sticky'] }[layout as string] ?? [];
  const feature = refused.includes(wanted) ? 'plain' : wanted;
  const rests = feature === 'rest' || (feature !== 'plain' && random.chance(0.2));
  const extras = {
    ...(feature === 'sticky' && { sticky: true }),
    ...(feature === 'containers' && { owner: 'container' }),
    ...(rests && { reuse_delay: random.pick(['200ms', '1h']) }),
    ...(theme.reuseDelay && { reuse_delay: theme.reuseDelay }),
  };
  const chooser = new Random(`storage ${seed}`);
  const onlyPools = theme.forkRole || layout === 'slices' || layout === 'unreserved';
  const storage = onlyPools ? 'ippool' : theme.named ? 'address' : (theme.storage ?? chooser.pick(STORAGES));
  const pooler = new Random(`pools ${seed}`);
  const mayBeNamed = storage === 'address' && ['single', 'overlapping', 'dual-stack'].includes(layout);
  const isNamed = mayBeNamed && (theme.named ?? (!theme.scripts && pooler.chance(0.5)));
  const addressPools = isNamed ? poolsFor(pooler, layout === 'dual-stack', theme) : undefined;
  const networks = Object.fromEntries(
    Object.entries(LAYOUTS[layout]).map(([name, ipam]) => [
      name,
      {
        ...(addressPools && name === 'a' ? { pools: Object.keys(addressPools) } : ipam),
        ...extras,
        ...(storage === 'address' && { layout: 'address' }),
      },
    ]),
  );
  const nodes = Array.from({ length: random.between(2, 3) }, () => ({
    agent: random.chance(0.5),
    journal: theme.journal ?? random.chance(0.85),
    ...((storage === 'mixed' || storage === 'migrating') && { layout: chooser.pick(STORED_LAYOUTS) }),
  }));

  const scripts = theme.scripts
    ? Object.entries(theme.scripts).map(([actor, actions]) => ({ actor, actions }))
    : randomScripts(random, feature, Object.keys(networks), nodes.length);
  if (!theme.scripts) addLossAndRestorers(new Random(`loss ${seed}`), scripts, nodes.length, theme);
  if (storage === 'migrating') addMigrations(chooser, scripts);
  if (isNamed && !theme.scripts) {
    const edit = (): Action => ({ do: 'edit-pool', how: pooler.pick(POOL_EDITS) });
    scripts.push({ actor: 'admin', actions: Array.from({ length: pooler.between(0, 6) }, edit) });
  }
  const paceMs = random.pick(theme.scripts ? [5, 20, 60] : [10, 30, 100, 1000]);
  const steps = scripts
    .flatMap(({ actor, actions }) => actions.map((action) => ({ actor, ...action })))
    .map((step, id): Step => ({
      id,
      afterMs: random.upTo(paceMs * (step.do === 'sweep' || step.do === 'migrate' ? 5 : 1)),
      ...step,
    }));
  const forkRole =
    theme.forkRole ??
    (feature !== 'sticky' && feature !== 'claims' && random.chance(0.2) && storage === 'ippool');
  return {
    networks,
    ...(addressPools && { addressPools }),
    nodes,
    attempts: random.pick([1, 2, 12, 12]),
    ...(forkRole && { forkRole }),
    ...(random.chance(0.2) && feature !== 'containers' && { nodesDie: true }),
    salt: seed,
    steps,
    fates: {},
  };
}

function poolsFor(random: Random, dualStack: boolean, theme: Theme) {
  const rangesOf = (...ranges: { range: string; range_end: string }[]) =>
    ranges.slice(0, dualStack ? 2 : 1).map(({ range, range_end }) => ({ cidr: range, end: range_end }));
  const quota = theme.quota ?? random.pick([undefined, 1, 2, 2, 3]);
  const main = { ranges: rangesOf(NARROW, NARROW_6), ...(quota && { quota: { perNamespace: quota } }) };
  return { main, ...(random.chance(0.5) && { spare: { ranges: rangesOf(SPARE, SPARE_6) } }) };
}

function randomScripts(random: Random, feature: Theme['feature'], networks: string[], nodeCount: number) {
  const names = feature === 'sticky' ? ['db-0', 'db-1', 'web'] : ['ant', 'bee', 'cat'];
  const scripts = names.slice(0, random.pick([1, 2, 2, 3])).map((actor, index) => {
    const select = () => Array.from({ length: random.chance(0.15) ? 2 : 1 }, () => random.pick(networks));
    const usual = select();
    const pod = (): PodPlan => ({
      node: random.between(0, nodeCount - 1),
      networks: feature !== 'sticky' && random.chance(0.2) ? select() : usual,
      ...(random.chance(0.1) && { withoutUid: true }),
      ...(feature === 'requested' &&
        random.chance(0.6) && { requested: `10.0.0.${random.pick([1, 1, 2, 2, 6])}` }),
      ...(feature === 'claims' && random.chance(0.7) && { claim: random.pick(['vm', 'vm', 'kept']) }),
    });
    return { actor, actions: podActions(random, pod, feature, index === 0 ? 5 : 2) };
  });
  if (random.chance(0.5)) {
    for (const actor of ['operator-1', 'operator-2'].slice(0, random.between(1, 2)))
      scripts.push({ actor, actions: Array.from({ length: random.between(2, 6) }, () => ({ do: 'sweep' })) });
  }

  if (random.chance(0.3)) {
    for (const { actions } of scripts) actions.splice(random.between(1, actions.length), 0, { do: 'pause' });
  }
  return scripts;
}

/** The first script is the longest, so a loss in the middle of it meets the most. */
function addLossAndRestorers(
  random: Random,
  scripts: { actor: string; actions: Action[] }[],
  nodeCount: number,
  theme: Theme,
) {
  const [{ actions }] = scripts;
  const insert = (action: Action, from = 2) => {
    const at = random.between(Math.min(from, actions.length), actions.length);
    actions.splice(at, 0, action);
    return at + 1;
  };
  const loss = theme.loss ?? random.weighted({ none: 7, deletion: 2, rollback: 1 });
  if (loss === 'deletion') insert({ do: 'lose', what: random.pick(LOSSES), pick: random.between(0, 11) });
  if (loss === 'rollback') insert({ do: 'roll-back' }, insert({ do: 'back-up' }, 1) + 1);
  if (random.chance(0.08)) insert({ do: random.pick(['reboot', 'force'] as const) });

  const restore = (): Action => ({ do: 'restore', node: random.between(0, nodeCount - 1), overlaps: true });
  const passes = random.chance(loss === 'none' ? 0.4 : 0.8) ? random.between(1, 4) : 0;
  for (let pass = 0; pass < passes; pass++) insert(restore());
}

/** Two people may migrate at once, even in opposite directions. */
function addMigrations(random: Random, scripts: { actor: string; actions: Action[] }[]) {
  for (const actor of ['migrator-1', 'migrator-2'].slice(0, random.pick([1, 1, 1, 2]))) {
    const start = random.between(0, 1);
    const actions = Array.from({ length: random.between(1, 5) }, (_, round): Action[] => {
      const to = STORED_LAYOUTS[(start + round) % 2];
      return [...(random.chance(0.5) ? [{ do: 'set-layout', to } as const] : []), { do: 'migrate', to }];
    });
    scripts.push({ actor, actions: actions.flat() });
  }
}

function podActions(random: Random, pod: () => PodPlan, feature: Theme['feature'], most: number): Action[] {
  const overlapRate = random.pick([0.1, 0.4, 0.8]);
  const call = (): CallPlan => ({
    ...(random.chance(overlapRate) && { overlaps: true }),
    ...(random.chance(0.1) && { direct: true }),
    ...(random.chance(0.1) && { giveUpMs: random.upTo(100) }),
  });
  const start = (): Action[] => [
    { do: 'start', ...call() },
    ...(random.chance(0.5) ? [{ do: 'report' } as const] : []),
  ];
  const stop = (): Action => ({ do: 'del', back: 0, ...call() });
  const episodes = {
    restart: () => [stop(), ...start()],
    restartWithoutDel: start,
    replace: () => [stop(), { do: 'delete' }, { do: 'create', ...pod() }, ...start()],
    replaceByForce: () => [{ do: 'create', ...pod() }, ...start()],
    addAgain: () => [{ do: 'add', back: 0, ...call() }],
    delThenAdd: () => [stop(), { do: 'add', back: 0, ...call() }],
    lateAdd: () => [{ do: 'add', back: random.between(1, 2), ...call() }],
    lateDel: () => [{ do: 'del', back: random.between(1, 2), ...call() }],
    stop: () => [stop()],
    vanish: () => [{ do: random.pick(['delete', 'finish'] as const) }],
    gc: () => [{ do: 'gc', ...(random.chance(0.5) && { forgetful: true }), ...call() }],
    letGo: () => [{ do: feature === 'sticky' ? 'scale-down' : 'delete-claim' }],
  } satisfies Record<string, () => Action[]>;
  // Races need the same few things to happen again and again, so each script has a small repertoire.
  const known = Object.values<() => Action[]>(episodes).slice(
    0,
    feature === 'sticky' || feature === 'claims' ? undefined : -1,
  );
  const repertoire = [random.pick(known.slice(0, 4)), random.pick(known), random.pick(known)];
  const rest = Array.from({ length: random.between(Math.floor(most / 2), most) }, () =>
    random.pick(repertoire)(),
  );
  return [{ do: 'create', ...pod() }, ...start(), ...rest.flat()];
}

/** Draws each request's fate. Some runs are nearly calm, and in others three writes in ten fail. */
export function fateSource(seed: number): (isWrite: boolean) => Fate {
  const random = new Random(`fates ${seed}`);
  const faultRate = random.pick([0.03, 0.15, 0.3]);
  const holdRate = random.pick([0.02, 0.05, 0.15]);
  const held = (): Delay => ({
    ms: random.pick([40, 200, 2000]),
    ...(random.chance(0.8) && { writes: random.between(1, 3), thenMs: random.upTo(40) }),
  });
  const delay = (): Delay => (random.chance(holdRate) ? held() : { ms: random.upTo(12) });
  return (isWrite) => {
    const fate = { there: delay(), back: delay(), lag: random.between(0, 6) };
    if (!random.chance(isWrite ? faultRate : faultRate / 8)) return fate;
    const fault = random.weighted({ error: 2, busy: 1, lost: 3, late: 4, killed: 2, 'killed-sending': 4 });
    const lingers = (fault === 'late' || fault === 'killed-sending') && random.chance(0.8);
    return { ...fate, fault, ...(lingers && { there: held() }) };
  };
}
