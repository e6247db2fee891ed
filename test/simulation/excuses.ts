import type { Theme } from './generate.ts';
import { RACES } from './races.ts';

/** A case in which a rule may break, because the plugin has no way to know better. docs/design/simulation.md describes each. */
interface Terms {
  /** The largest share of random runs that may need it, in percent. */
  readonly percent: number;
  /** Where to look for a use, if it is too rare for a thousand random runs. */
  readonly theme?: Theme;
}

const TERMS = {
  'add-beside-del-without-journal': { percent: 0.5, theme: { ...RACES['add-beside-del'], journal: false } },
  'two-adds-without-journal': {
    percent: 0.5,
    theme: { ...RACES['two-adds-beside-a-rival'], journal: false },
  },
  'fork-renews-beside-add': {
    percent: 0.5,
    theme: { ...RACES['two-adds-beside-a-rival'], forkRole: true, journal: true },
  },
  'fork-renews-without-journal': {
    percent: 0.5,
    theme: { ...RACES['repeated-add-with-the-forks-role'], journal: false },
  },
  'fork-renews-after-gc': { percent: 0.5, theme: RACES['repeated-add-after-a-gc-with-the-forks-role'] },
  'fork-renews-in-restore': {
    percent: 0.5,
    theme: { ...RACES['back-to-an-earlier-sandbox'], forkRole: true },
  },
  'old-add-takes-over': { percent: 3 },
  'duplicate-while-unrecorded': { percent: 0.5, theme: RACES['old-add-and-del-after-a-takeover'] },
  'no-rest-under-fork': { percent: 0.5, theme: { ...RACES['takeover-beside-rest'], forkRole: true } },
  'no-rest-without-reservations': { percent: 2 },
  'create-after-entry': { percent: 2, theme: RACES['del-beside-add'] },
  'create-during-release': { percent: 1, theme: RACES['del-beside-add'] },
  'restored-after-del': { percent: 0.5, theme: RACES['sweep-after-the-del-of-a-running-pod'] },
  'restored-without-uid': { percent: 0.5, theme: RACES['restore-for-a-replaced-pod-without-a-uid'] },
  'left-without-journal': { percent: 3 },
  'inherited-without-journal': {
    percent: 0.5,
    theme: { ...RACES['del-beside-two-takeovers'], journal: false },
  },
  'resting-under-retained': { percent: 0.5, theme: RACES['retained-claim-on-a-resting-address'] },
  'records-lost': { percent: 15 },
  'duplicate-after-loss': { percent: 2 },
  'left-after-loss': { percent: 2 },
} satisfies Record<string, Terms>;

export type Excuse = keyof typeof TERMS;
export const EXCUSES: Record<Excuse, Terms> = TERMS;
