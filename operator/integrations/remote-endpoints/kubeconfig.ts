// Whoever writes the Secret must not gain the operator's own powers. So only inline credentials are taken from it.
import { parseDocument } from 'yaml';
import { z } from 'zod';
import type { Credentials } from '../../../lib/kube/credentials.ts';
import { credentialsIn } from '../../../lib/kube/kubeconfig.ts';

const text = z.string().nullish();
const refused = (reason: string) => z.null({ error: reason }).optional();
const file = (instead: string) => refused(`it names a file (use ${instead})`);
const OTHER_LOGIN = 'not supported (use token, or client-certificate-data and client-key-data)';

/** All other keys are dropped. */
const KUBECONFIG = z.object({
  'current-context': text,
  contexts: z.array(
    z.object({ name: text, context: z.object({ cluster: text, user: text, namespace: text }) }),
  ),
  clusters: z.array(
    z.object({
      name: text,
      cluster: z.object({
        server: z.string().regex(/^https:\/\/[^@]+$/, 'not an https:// URL without a password'),
        'certificate-authority-data': text,
        'tls-server-name': text,
        'insecure-skip-tls-verify': text,
        'proxy-url': text,
        'certificate-authority': file('certificate-authority-data'),
      }),
    }),
  ),
  users: z.array(
    z.object({
      name: text,
      user: z.object({
        token: text,
        'client-certificate-data': text,
        'client-key-data': text,
        tokenFile: file('token'),
        'client-certificate': file('client-certificate-data'),
        'client-key': file('client-key-data'),
        exec: refused(`it runs a program, which is ${OTHER_LOGIN}`),
        'auth-provider': refused(OTHER_LOGIN),
        username: refused(OTHER_LOGIN),
        as: refused(OTHER_LOGIN),
      }),
    }),
  ),
});

/** Errors never quote the text, which holds secrets. `namespace` stands in where the context has none. */
export async function inlineCredentials(source: string, namespace: string): Promise<Credentials> {
  const { data, error } = KUBECONFIG.safeParse(parsed(source));
  const [issue] = error?.issues ?? [];
  if (!data)
    throw new Error(
      issue?.path.length ? `${z.core.toDotPath(issue.path)}: ${issue.message}` : 'it is not a YAML mapping',
    );
  for (const { context } of data.contexts) context.namespace ||= namespace;
  return credentialsIn(data, '/');
}

function parsed(source: string): unknown {
  // Every scalar stays text: a token made of digits is not a number.
  const document = parseDocument(source, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    logLevel: 'silent',
  });
  const [error] = document.errors;
  if (error) throw new Error(`it is not valid YAML (${error.code} at line ${error.linePos?.[0].line ?? 1})`);
  try {
    return document.toJS();
  } catch {
    throw new Error('it is not valid YAML (a value that begins with * needs quotes)');
  }
}
