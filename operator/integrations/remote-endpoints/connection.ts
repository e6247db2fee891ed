import { ApiError } from '../../../lib/kube/api-error.ts';
import { REMOTE_ENDPOINTS } from '../../../lib/records/remote-endpoint.ts';
import { messageOf } from '../../../lib/unknown.ts';
import { leaderApi, type OperatorContext } from '../../runtime/context.ts';
import { Refusal } from '../common/refusal.ts';
import { fromSecret } from '../common/secret.ts';
import { inlineCredentials } from './kubeconfig.ts';
import { Target, type TargetOptions } from './target.ts';

/** Gives the function that finds where to publish. It gives a new target when the Secret has changed. */
export function connector(
  context: OperatorContext,
  shared: Pick<TargetOptions, 'cluster' | 'onWrite'>,
): () => Promise<Target> {
  const { remoteEndpointsSecret: secret, remoteEndpointsNamespace: chosen, namespace: own } = context.flags;
  if (!secret) {
    const namespace = chosen ?? own;
    const here = new Target({ ...shared, api: context.api, namespace, title: `namespace ${namespace}` });
    return () => Promise.resolve(here);
  }
  return fromSecret(context, secret, async ({ kubeconfig }, source) => {
    if (!kubeconfig) throw new Refusal('NoCredentials', `${source} has no key "kubeconfig": add it`);
    const credentials = await inlineCredentials(kubeconfig, own).catch((error: unknown) => {
      throw new Refusal('NoCredentials', `Correct the kubeconfig in ${source}: ${messageOf(error)}`);
    });
    const namespace = chosen ?? credentials.namespace;
    const title = `namespace ${namespace} of the cluster in ${source}`;
    return new Target({ ...shared, api: leaderApi(credentials, context), namespace, title });
  });
}

/** A failure to list or write, in the words of a condition. */
export function refusalFor(error: unknown, target: Target | undefined): Refusal {
  if (error instanceof Refusal) return error;
  const lead = target ? `Cannot publish in ${target.title}` : 'Cannot publish';
  if (!(error instanceof ApiError) || error.kind === 'unavailable')
    return new Refusal('Unreachable', `${lead}, and will catch up when it answers: ${messageOf(error)}`);
  if (error.status === 401)
    return new Refusal('NoCredentials', `${lead}: it refused the credentials (HTTP 401); renew them`);
  if (error.kind === 'no-such-kind')
    return new Refusal(
      'NoSuchKind',
      `${lead}: it has no kind ${REMOTE_ENDPOINTS.kind}; install that CRD there`,
    );
  return new Refusal('WriteRefused', `${lead}: ${error.message}`);
}
