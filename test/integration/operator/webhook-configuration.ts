import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:https';
import { connect } from 'node:tls';
import type { Namespace, Operator } from '../../harness/index.ts';

export const SECRET = 'whereabouts-webhook-cert';
const CONFIGURATION = 'whereabouts-validating-webhook-configuration';
const SERVICE = 'whereabouts-webhook-service';

export const hostOf = (ns: Namespace) => `${SERVICE}.${ns.name}.svc`;

const KINDS = [
  ['whereabouts.cni.cncf.io', 'v1alpha1', 'ippool', 'ippools'],
  ['whereabouts.cni.cncf.io', 'v1alpha1', 'nodeslicepool', 'nodeslicepools'],
  ['whereabouts.cni.cncf.io', 'v1alpha1', 'overlappingrangeipreservation', 'overlappingrangeipreservations'],
  ['k8s.cni.cncf.io', 'v1', 'networkattachmentdefinition', 'network-attachment-definitions'],
];

/**
 * Has every write in `ns` pass each of the operators, and fail if one cannot be reached. No account is exempt.
 * The Service leads to loopback, and the API server checks the certificate for the Service's name.
 */
export async function configureWebhooks(ns: Namespace, operators: Operator[], name = CONFIGURATION) {
  const webhooks = operators.flatMap(({ webhookPort: port }) =>
    KINDS.map(([group, version, kind, plural]) => ({
      name: `v${kind}.port-${port}.whereabouts.cni.cncf.io`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      failurePolicy: 'Fail',
      timeoutSeconds: 30,
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': ns.name } },
      clientConfig: {
        service: {
          namespace: ns.name,
          name: SERVICE,
          port,
          path: `/validate-${group.replaceAll('.', '-')}-${version}-${kind}`,
        },
      },
      rules: [
        { apiGroups: [group], apiVersions: [version], resources: [plural], operations: ['CREATE', 'UPDATE'] },
      ],
    })),
  );
  await ns.create('services', {
    metadata: { name: SERVICE },
    spec: { type: 'ExternalName', externalName: '127.0.0.1' },
  });
  await ns.create('validatingwebhookconfigurations', { metadata: { name }, webhooks });
}

/** The certificate that a new connection gets. */
export async function servedCertificate({ webhookPort }: Operator) {
  const socket = connect({ host: '127.0.0.1', port: webhookPort, rejectUnauthorized: false });
  await once(socket, 'secureConnect');
  const certificate = new X509Certificate(socket.getPeerCertificate().raw);
  socket.destroy();
  return certificate;
}

/** Whether the webhook refuses a faulty pool, which the API server alone would store. */
export async function isRefused(ns: Namespace) {
  const { status, body } = await tryPool(ns, 'no range');
  return status === 403 && body.message.includes('not a CIDR');
}

/** A dry run, which passes the webhooks and stores nothing. */
export const tryPool = (ns: Namespace, range: string) =>
  ns.request('POST', `/apis/whereabouts.cni.cncf.io/v1alpha1/namespaces/${ns.name}/ippools?dryRun=All`, {
    apiVersion: 'whereabouts.cni.cncf.io/v1alpha1',
    kind: 'IPPool',
    metadata: { name: 'trial' },
    spec: { range, allocations: {} },
  });

/** The HTTP status of a request that does not come from the API server. */
export async function postTo({ webhookPort: port }: Operator, path: string, body: string) {
  const options = { host: '127.0.0.1', port, path, method: 'POST', rejectUnauthorized: false, agent: false };
  const [response] = await once(request(options).end(body), 'response');
  return response.resume().statusCode;
}
