// The line in an object's comments that says who made it. Comments need no set-up in NetBox, and its "Clone" button,
// which copies a description and tags, leaves them out.
import type { z } from 'zod';
import { tryJson } from '../../../lib/unknown.ts';

const MARK = /^Managed by whereabouts: `(.*)`[^\S\n]*$/gm;

export const withMark = (comments: string, mark: object): string =>
  `${comments.replace(MARK, '').trim()}\n\nManaged by whereabouts: \`${JSON.stringify(mark)}\``.trim();

/** Ours is written last, so nothing in a user's text above it can pass for it. */
export const markIn = <Mark>(comments: string, schema: z.ZodType<Mark>): Mark | undefined =>
  schema.safeParse(tryJson([...comments.matchAll(MARK)].at(-1)?.[1] ?? '')).data;
