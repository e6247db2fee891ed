import type { X509Certificate } from 'node:crypto';
import type { V1ValidatingWebhook, V1ValidatingWebhookConfiguration } from '@kubernetes/client-node';
import type { BuiltIn, Resource } from '../kube/resource.ts';
import { certificatesIn, fromBase64 } from '../pem.ts';

export type Webhook = V1ValidatingWebhook;
export type WebhookConfiguration = BuiltIn<V1ValidatingWebhookConfiguration>;

export const CONFIGURATIONS: Resource<WebhookConfiguration> = {
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  plural: 'validatingwebhookconfigurations',
};

/** The authorities that the API server trusts when it calls a webhook. */
export const bundleOf = ({ clientConfig }: Webhook): X509Certificate[] =>
  certificatesIn(fromBase64(clientConfig.caBundle));
