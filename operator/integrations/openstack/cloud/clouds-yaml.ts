// Reads one cloud of a clouds.yaml. No message here quotes a value that could be a secret.
import { basename } from 'node:path';
import { parseDocument } from 'yaml';
import { z } from 'zod';
import { some } from '../../../../lib/words.ts';
import { Refusal } from '../../common/refusal.ts';

const CLOUDS_FILE = 'clouds.yaml';

export interface CloudConfig {
  /** Ends in `/v3`. */
  readonly identityUrl: string;
  /** What Keystone takes as `auth`. */
  readonly auth: object;
  readonly secret: string;
  readonly region?: string;
  readonly interface: string;
  readonly ca?: string;
}

const text = z.string().optional();
const authSchema = z.object({
  auth_url: z.url({ protocol: /^https?$/ }),
  username: text,
  user_id: text,
  password: text,
  project_name: text,
  project_id: text,
  tenant_name: text,
  tenant_id: text,
  domain_name: text,
  domain_id: text,
  user_domain_name: text,
  user_domain_id: text,
  project_domain_name: text,
  project_domain_id: text,
  application_credential_id: text,
  application_credential_name: text,
  application_credential_secret: text,
});
const cloudSchema = z.object({
  auth: authSchema,
  auth_type: z.enum(['password', 'v3password', 'v3applicationcredential']).optional(),
  region_name: text,
  interface: text,
  endpoint_type: text,
  cacert: text,
});
type Auth = z.infer<typeof authSchema>;

const invalid = (message: string): Refusal => new Refusal('InvalidCredentials', `${CLOUDS_FILE}: ${message}`);

/** `files` are the keys of the Secret. Without a `name`, the file has to have just one cloud. */
export function readCloud(files: Readonly<Record<string, string | undefined>>, name?: string): CloudConfig {
  const parsed = cloudSchema.safeParse(entryOf(files[CLOUDS_FILE], name));
  if (!parsed.success)
    throw invalid(parsed.error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`).join('; '));
  const { auth, region_name: region, cacert, endpoint_type: endpointType = 'public' } = parsed.data;
  const url = new URL(auth.auth_url);
  if (url.username || url.password) throw invalid('auth.auth_url has a user or password in it (remove them)');
  return {
    identityUrl: `${url.origin}${url.pathname.replace(/(\/v3)?\/*$/, '')}/v3`,
    ...(auth.application_credential_secret
      ? applicationCredential(auth, auth.application_credential_secret)
      : passwordCredential(auth)),
    region,
    interface: (parsed.data.interface ?? endpointType).replace(/URL$/, ''),
    ca: cacert ? authorityIn(files, basename(cacert)) : undefined,
  };
}

function entryOf(file: string | undefined, name: string | undefined): unknown {
  if (file === undefined) throw invalid('the Secret has no such key');
  // The failsafe schema keeps a password such as 0123 or "no" as it is written.
  const document = parseDocument(file, { schema: 'failsafe', merge: true });
  const [error] = document.errors;
  if (error) throw invalid(`not YAML (${error.code} in line ${error.linePos?.[0].line ?? 1})`);
  const parsed = z.object({ clouds: z.record(z.string(), z.unknown()) }).safeParse(contentOf(document));
  if (!parsed.success) throw invalid('it has no "clouds" section');
  const clouds = new Map(Object.entries(parsed.data.clouds));
  const found = name ? clouds.get(name) : clouds.size === 1 ? clouds.values().next().value : undefined;
  if (found !== undefined) return found;
  const what = name ? `it has no cloud ${JSON.stringify(name)}` : 'it does not have exactly one cloud';
  throw invalid(`${what} (found: ${some([...clouds.keys()]) || 'none'}; choose with --openstack-cloud)`);
}

function contentOf(document: ReturnType<typeof parseDocument>): unknown {
  try {
    return document.toJS();
  } catch {
    // The library's message would quote the alias, which may be a password that begins with "*".
    throw invalid('an alias cannot be resolved (put a value that begins with "*" in quotes)');
  }
}

/** `cacert` is a path on the machine that the file was written for, so the Secret holds it under its last part. */
function authorityIn(files: Readonly<Record<string, string | undefined>>, file: string): string {
  const pem = files[file] ?? files.cacert;
  if (pem?.includes('-----BEGIN CERTIFICATE-----')) return pem;
  throw invalid(
    `cacert needs PEM certificates in the Secret, under the key ${JSON.stringify(file)} or "cacert"`,
  );
}

function domainOf(auth: Auth, of: 'user' | 'project'): object {
  const [id, name] = [auth[`${of}_domain_id`], auth[`${of}_domain_name`]];
  if (id ?? name) return id ? { id } : { name };
  return auth.domain_name ? { name: auth.domain_name } : { id: auth.domain_id ?? 'default' };
}

function userOf(auth: Auth): object {
  if (auth.user_id) return { id: auth.user_id };
  if (auth.username) return { name: auth.username, domain: domainOf(auth, 'user') };
  throw invalid('auth needs username, user_id or application_credential_id');
}

/** It has a project of its own, and Keystone refuses a request that names one. */
function applicationCredential(auth: Auth, secret: string): Pick<CloudConfig, 'auth' | 'secret'> {
  const { application_credential_id: id, application_credential_name: name } = auth;
  if (!id && !name) throw invalid('auth needs application_credential_id or application_credential_name');
  const credential = id ? { id, secret } : { name, user: userOf(auth), secret };
  const identity = { methods: ['application_credential'], application_credential: credential };
  return { secret, auth: { identity } };
}

function passwordCredential(auth: Auth): Pick<CloudConfig, 'auth' | 'secret'> {
  const { password } = auth;
  if (!password) throw invalid('auth needs password or application_credential_secret');
  const [id, name] = [auth.project_id ?? auth.tenant_id, auth.project_name ?? auth.tenant_name];
  if (!id && !name) throw invalid('auth needs project_id or project_name');
  const identity = { methods: ['password'], password: { user: { ...userOf(auth), password } } };
  const project = id ? { id } : { name, domain: domainOf(auth, 'project') };
  return { secret: password, auth: { identity, scope: { project } } };
}
