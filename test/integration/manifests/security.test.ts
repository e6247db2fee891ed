import { expect, test } from 'vitest';
import { section } from '../../harness/manual.ts';
import { CHART, helm, render } from './helm.ts';

const ON = { nodeRestriction: { enabled: true } };

/** One line for each verb in a table of the manual, without the rows that need a value which is off. */
function documented(heading: string, rbac: object) {
  const rows = section('docs/reference/security.md', heading).match(/^\| `.*/gm) ?? [];
  return rows.flatMap((row) => {
    const [, resources, verbs, where, reason, value] = row
      .split('|')
      .map((cell) => cell.replaceAll('`', '').trim());
    expect(reason, row).not.toBe('');
    if (value && !rbac[value.replace('rbac.', '')]) return [];
    return resources
      .split(', ')
      .flatMap((each) => verbs.split(', ').map((verb) => `${verb} ${each}: ${where}`));
  });
}

function granted({ objects }, account: string) {
  const bindings = objects.filter(({ subjects }) => subjects?.some(({ name }) => name === account));
  return bindings.flatMap(({ kind, roleRef }) => {
    const role = objects.find((each) => each.kind === roleRef.kind && each.metadata.name === roleRef.name);
    return role.rules.flatMap(({ resources, verbs, resourceNames }) => {
      const where = (kind === 'RoleBinding' ? 'namespace' : 'cluster') + (resourceNames ? ', by name' : '');
      return resources.flatMap((each) => verbs.map((verb) => `${verb} ${each}: ${where}`));
    });
  });
}

test.each([
  { goPlugins: false, watchPods: true },
  { goPlugins: true, watchPods: false },
])("the manual gives a reason for each of the accounts' permissions, and no other, with %j", async (rbac) => {
  const chart = await render({ rbac, ...ON });
  for (const [heading, { serviceAccountName }] of [
    ["The plugin's permissions", chart.nodePod],
    ["The operator's permissions", chart.operatorPod],
  ]) {
    expect(documented(heading, rbac).sort()).toEqual(granted(chart, serviceAccountName).sort());
  }
});

test.each([{}, { nodeRestriction: null }])('there is no node restriction with %j', async (values) => {
  expect((await render(values)).objects.filter(({ kind }) => kind.includes('Policy'))).toEqual([]);
});

test('the node restriction follows the account and its namespace', async () => {
  const { all } = await render({ ...ON, namespaceOverride: 'ipam', serviceAccount: { name: 'nodes' } });
  expect(all('ValidatingAdmissionPolicy')[0].spec.matchConditions).toMatchObject([
    { expression: 'request.userInfo.username == "system:serviceaccount:ipam:nodes"' },
  ]);
});

test('the node restriction is refused before Kubernetes 1.30', async () => {
  const on = (version: string) => helm(['template', CHART, '--kube-version', version, '--values', '-'], ON);
  await expect(on('1.29.9')).rejects.toThrow(/needs Kubernetes 1\.30 or later.* this is v1\.29\.9/);
  expect(await on('1.30.0-eks-1')).toContain('kind: ValidatingAdmissionPolicyBinding');
});

test('the notes say what the IPPool layout and a missing agent mean', async () => {
  const notes = async (values) =>
    (await helm(['install', 'test', CHART, '--dry-run=client', '--values', '-'], values)).split('NOTES:')[1];
  const [usual, limited] = await Promise.all([
    notes({ ...ON, layout: 'address' }),
    notes({ ...ON, agent: { enabled: false } }),
  ]);
  for (const words of ['any node can still change an IPPool', 'only five pods']) {
    expect(limited).toContain(words);
    expect(usual).not.toContain(words);
  }
});
