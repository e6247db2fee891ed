import type { RequestListener } from 'node:http';
import { Counter, type Registry } from 'prom-client';
import type { KubeObject, Resource } from '../../lib/kube/resource.ts';
import type { Logger } from '../../lib/log.ts';
import { DEFINITIONS } from '../../lib/records/definition.ts';
import { IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { isObject, messageOf, tryJson } from '../../lib/unknown.ts';
import {
  checkDefinition,
  checkPool,
  checkReservation,
  checkSlicePool,
  type Rule,
  type Verdict,
} from './rules.ts';

/** The API server takes objects of up to 3 MiB, and an update brings two. */
const LARGEST_REVIEW_BYTES = 8 * 2 ** 20;
const MOST_MESSAGES = 10;
const OPERATIONS = ['create', 'update', 'delete'];

interface Webhook {
  /** The `resource` label of the metrics. */
  readonly resource: string;
  readonly check: (object: object, old: object | undefined) => Verdict;
}

/** The API server has held the objects against their schema before it sends them. */
function webhook<T extends KubeObject>({ apiVersion, kind }: Resource<T>, resource: string, rule: Rule<T>) {
  const path = `/validate-${apiVersion.replace(/[./]/g, '-')}-${kind.toLowerCase()}`;
  const check: Webhook['check'] = (object, old) => rule(object as T, old as T | undefined);
  return [path, { resource, check }] as const;
}

const WEBHOOKS = new Map<string, Webhook>([
  webhook(IP_POOLS, 'ippool', checkPool),
  webhook(NODE_SLICE_POOLS, 'nodeslicepool', checkSlicePool),
  webhook(RESERVATIONS, 'overlappingrange', checkReservation),
  webhook(DEFINITIONS, 'networkattachmentdefinition', checkDefinition),
]);

/** Answers AdmissionReviews. */
export function admissionHandler(registry: Registry, log: Logger): RequestListener {
  const count = admissionCounter(registry);

  function review({ resource, check }: Webhook, body: unknown): object {
    const { uid, operation, name, object, oldObject } =
      isObject(body) && isObject(body.request) ? body.request : {};
    const verb = OPERATIONS.find((each) => each.toUpperCase() === operation);
    if (typeof uid !== 'string' || !verb) throw new Error('expected an AdmissionReview with a request');
    const { refusals = [], warnings = [] } = isObject(object)
      ? check(object, isObject(oldObject) ? oldObject : undefined)
      : {};
    const allowed = refusals.length === 0;
    const message = refusals.slice(0, MOST_MESSAGES).join('; ');
    count(resource, verb, allowed);
    if (!allowed) log.info({ resource, object: name, operation: verb }, `rejected: ${message}`);
    return {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response: {
        uid,
        allowed,
        status: allowed ? undefined : { code: 403, reason: 'Forbidden', message },
        warnings: warnings.slice(0, MOST_MESSAGES),
      },
    };
  }

  return (request, response) => {
    const hook = WEBHOOKS.get(request.url?.split('?')[0] ?? '');
    if (!hook) {
      response.writeHead(404).end('no such webhook\n');
      return;
    }
    readBody(request)
      .then((text) => JSON.stringify(review(hook, tryJson(text))))
      .then(
        (answer) => response.writeHead(200, { 'content-type': 'application/json' }).end(answer),
        (error: unknown) => response.writeHead(400).end(`${messageOf(error)}\n`),
      );
  };
}

async function readBody(request: AsyncIterable<Buffer>): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request) {
    bytes += chunk.length;
    if (bytes <= LARGEST_REVIEW_BYTES) chunks.push(chunk);
  }
  if (bytes > LARGEST_REVIEW_BYTES) throw new Error(`the request exceeds ${LARGEST_REVIEW_BYTES} bytes`);
  return Buffer.concat(chunks).toString();
}

function admissionCounter(registry: Registry) {
  const counter = (name: string, help: string, ...more: string[]) =>
    new Counter({ name, help, labelNames: ['resource', 'operation', ...more], registers: [registry] });
  const validations = counter(
    'whereabouts_webhook_validation_total',
    'Admission requests by result.',
    'result',
  );
  const requests = counter('whereabouts_webhook_requests_total', 'Admission requests.');
  const denials = counter('whereabouts_webhook_denied_total', 'Admission requests that were rejected.');
  return (resource: string, operation: string, allowed: boolean): void => {
    validations.inc({ resource, operation, result: allowed ? 'allowed' : 'rejected' });
    requests.inc({ resource, operation });
    denials.inc({ resource, operation }, Number(!allowed));
  };
}
