import type { CoreV1Event } from '@kubernetes/client-node';
import { isForbidden } from '../../lib/kube/api-error.ts';
import type { BuiltIn, Resource } from '../../lib/kube/resource.ts';
import { collect, type Session } from '../session.ts';

type EventObject = BuiltIn<CoreV1Event>;

const EVENTS: Resource<EventObject> = { apiVersion: 'v1', kind: 'Event', plural: 'events' };

/**
 * For each event about this kind with this reason, newest first: the object, and what the pattern's group matches in the
 * message. Undefined when the caller may not read events.
 */
export async function findEvents(
  { api }: Session,
  kind: string,
  reason: string,
  pattern: RegExp,
  namespace?: string,
) {
  const read = ({ involvedObject: object, message = '', lastTimestamp }: EventObject) => {
    const text = pattern.exec(message)?.[1]?.trim();
    return text ? { object, text, time: lastTimestamp ?? '' } : undefined;
  };
  try {
    const fieldSelector = `involvedObject.kind=${kind},reason=${reason}`;
    const events = await collect(api, EVENTS, namespace, read, { fieldSelector });
    return events.sort((a, b) => b.time.localeCompare(a.time));
  } catch (error) {
    if (isForbidden(error)) return undefined;
    throw error;
  }
}
