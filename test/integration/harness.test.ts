import { expect, test } from 'vitest';
import { Client, freshNamespace } from '../harness/index.ts';

test('a service account may do what its rules say and nothing else', async () => {
  const ns = await freshNamespace();
  await ns.createPod('web', { node: 'n1', status: { phase: 'Running' } });
  const { token } = await ns.createServiceAccount({
    rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
  });
  const client = new Client({ ...ns.access, token }, ns.name);

  expect((await client.get('pods', 'web')).status.phase).toBe('Running');
  await expect(client.list('pods')).rejects.toMatchObject({ status: 403 });

  await ns.delete('pods', 'web');
  expect(await client.find('pods', 'web')).toBeUndefined();
});
