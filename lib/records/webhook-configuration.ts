import type { X509Certificate } from 'node:crypto';
import type { KubeObject, Resource } from '../kube/resource.ts';
import { certificatesIn, fromBase64 } from '../pem.ts';

export interface Webhook {
  name: string;
  failurePolicy?: string;
  clientConfig: { caBundle?: string };
}

export interface WebhookConfiguration extends KubeObject {
  webhooks?: Webhook[];
}

export const CONFIGURATIONS: Resource<WebhookConfiguration> = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  plural: 'validatingwebhookconfigurations',
};

/** The authorities that the API server trusts when it calls a webhook. */
export const bundleOf = ({ clientConfig }: Webhook): X509Certificate[] =>
  certificatesIn(fromBase64(clientConfig.caBundle));
