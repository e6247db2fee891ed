// Writes to a record with a node's token, past the plugin. They are dry runs, which meet admission like any other.
import { expect } from 'vitest';
import { RESERVATIONS, uniqueName } from '../harness/index.ts';
import { G, POLICY } from './node-restriction-cluster.ts';

export function changed(record, { annotations, labels, spec, ...metadata }) {
  return {
    ...record,
    metadata: {
      ...record.metadata,
      ...metadata,
      annotations: { ...record.metadata.annotations, ...annotations },
      labels: { ...record.metadata.labels, ...labels },
    },
    spec: { ...record.spec, ...spec },
  };
}

export const COLLECTION = `/apis/${G}v1alpha1/namespaces/kube-system/${RESERVATIONS}`;
export const answer = ({ status, body }) => (status < 300 ? 'allowed' : `${status} ${body.message}`);
export const put = async (api, record) =>
  answer(await api.request('PUT', `${COLLECTION}/${record.metadata.name}?dryRun=All`, record));
export const remove = async (api, { metadata }) =>
  answer(await api.request('DELETE', `${COLLECTION}/${metadata.name}?dryRun=All`));
export const copyOf = (record) =>
  changed(record, { name: uniqueName('copy'), uid: undefined, resourceVersion: '' });
export const post = async (api, record) =>
  answer(await api.request('POST', `${COLLECTION}?dryRun=All`, copyOf(record)));
export const denied = (words) =>
  expect.stringMatching(new RegExp(`^403 .*${POLICY}.* denied request: .*${words}`));
export const naming = (node) => ({
  annotations: { [`${G}node`]: node },
  labels: { [`${G}node`]: undefined },
});
export const holding = (hold) => ({ spec: { containerid: `hold:address:hold:${hold}` } });
