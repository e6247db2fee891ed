import { randomBytes } from 'node:crypto';
import type { CoreV1Event } from '@kubernetes/client-node';
import { isApiError } from '../../lib/kube/api-error.ts';
import type { Api } from '../../lib/kube/api.ts';
import type { BuiltIn, KubeObject, Metadata, Resource } from '../../lib/kube/resource.ts';
import type { Logger } from '../../lib/log.ts';
import { legalName } from '../../lib/records/names.ts';
import { messageOf } from '../../lib/unknown.ts';

/** A little less than the hour for which the API server keeps an event, so that a lasting fault always has one. */
const REPEAT_MS = 50 * 60_000;
const MOST_REMEMBERED = 4096;
const MOST_UNSENT = 256;
const LONGEST_MESSAGE = 1024;

const EVENTS: Resource<BuiltIn<CoreV1Event>> = { apiVersion: 'v1', kind: 'Event', plural: 'events' };

export interface EventText {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

export interface EventRecorder {
  /** Logs the event and sends it in the background. A repeat of a recent one is dropped. */
  record(resource: Resource<KubeObject>, about: Metadata, event: EventText): void;
}

/** Events go out one at a time, so that a burst of them never holds up real work. */
export function eventRecorder(component: string, api: Api, log: Logger): EventRecorder {
  const recent = new Map<string, number>();
  let sending = Promise.resolve();
  let unsent = 0;

  function isRepeat(key: string): boolean {
    const nowMs = api.clock.now();
    if (nowMs - (recent.get(key) ?? -Infinity) < REPEAT_MS) return true;
    recent.delete(key);
    recent.set(key, nowMs);
    if (recent.size > MOST_REMEMBERED) recent.delete(recent.keys().next().value ?? '');
    return false;
  }

  return {
    record({ apiVersion, kind }, { namespace, name, uid }, { type, reason, message }) {
      const text = message.slice(0, LONGEST_MESSAGE);
      const key = JSON.stringify([kind, namespace, name, uid, reason, text]);
      if (isRepeat(key)) return;
      log[type === 'Warning' ? 'warn' : 'info']({ kind, namespace, object: name, reason }, text);
      if (unsent >= MOST_UNSENT) return void recent.delete(key);
      const time = new Date(api.clock.now()).toISOString();
      const event = {
        metadata: {
          namespace: namespace ?? 'default',
          name: legalName(`${name}.${randomBytes(8).toString('hex')}`),
        },
        involvedObject: { apiVersion, kind, namespace, name, uid },
        source: { component },
        reportingComponent: component,
        firstTimestamp: time,
        lastTimestamp: time,
        count: 1,
        type,
        reason,
        message: text,
      };
      unsent++;
      sending = sending.then(async () => {
        await api.create(EVENTS, event).catch((error: unknown) => {
          log.warn({ reason }, messageOf(error));
          // A lasting fault is recorded again at the next sweep, which must then not count as a repeat.
          if (isApiError(error, 'unavailable')) recent.delete(key);
        });
        unsent--;
      });
    },
  };
}
