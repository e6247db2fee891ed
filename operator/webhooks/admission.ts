import type { RequestListener } from 'node:http';
import type { Logger } from '../../lib/log.ts';
import { isObject, messageOf, tryJson } from '../../lib/unknown.ts';
import type { Metrics } from '../runtime/metrics.ts';
import { type Validator, VALIDATORS } from './validators.ts';

/** The API server takes objects of up to 3 MiB, and an update brings two. */
const LARGEST_REVIEW_BYTES = 8 * 2 ** 20;
const MOST_MESSAGES = 10;
const OPERATIONS = ['create', 'update', 'delete'];

/** Answers AdmissionReviews. */
export function admissionHandler(metrics: Metrics, log: Logger): RequestListener {
  const count = admissionCounter(metrics);

  function review({ label: resource, validate }: Validator, body: unknown): object {
    const { uid, operation, name, object, oldObject } =
      isObject(body) && isObject(body.request) ? body.request : {};
    const verb = OPERATIONS.find((each) => each.toUpperCase() === operation);
    if (typeof uid !== 'string' || !verb) throw new Error('expected an AdmissionReview with a request');
    const { errors = [], warnings = [] } = isObject(object)
      ? validate(object, isObject(oldObject) ? oldObject : undefined)
      : {};
    const allowed = errors.length === 0;
    const message = errors.slice(0, MOST_MESSAGES).join('; ');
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
    const hook = VALIDATORS.find(({ path }) => path === request.url?.split('?')[0]);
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

function admissionCounter(metrics: Metrics) {
  const counter = (name: string, help: string, ...more: string[]) =>
    metrics.counter(name, help, 'resource', 'operation', ...more);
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
