import type { X509Certificate } from 'node:crypto';
import { toBase64 } from '../../lib/pem.ts';
import { bundleOf, type WebhookConfiguration } from '../../lib/records/webhook-configuration.ts';

export const bundlesIn = ({ webhooks = [] }: WebhookConfiguration): X509Certificate[][] =>
  webhooks.map(bundleOf);

const lacking = (wanted: readonly X509Certificate[], present: readonly X509Certificate[]) =>
  wanted.filter(({ raw }) => !present.some((each) => each.raw.equals(raw)));

/** The configuration with `authorities` in every `caBundle`. Undefined when that changes nothing. */
export function withAuthorities(
  configuration: WebhookConfiguration,
  authorities: readonly X509Certificate[],
  others: 'keep' | 'drop',
): WebhookConfiguration | undefined {
  const bundles = bundlesIn(configuration);
  const isCurrent = (bundle: X509Certificate[]): boolean =>
    lacking(authorities, bundle).length === 0 &&
    (others === 'keep' || lacking(bundle, authorities).length === 0);
  if (authorities.length === 0 || bundles.every(isCurrent)) return undefined;
  const webhooks = configuration.webhooks?.map((webhook, at) => {
    const kept = others === 'keep' ? lacking(bundles[at] ?? [], authorities) : [];
    const caBundle = toBase64([...authorities, ...kept].join(''));
    return { ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } };
  });
  return { ...configuration, webhooks };
}
