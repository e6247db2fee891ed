// Large clusters, written straight to etcd. Through the API server, 100,000 objects take many minutes.
import { randomUUID } from 'node:crypto';
import type { Json } from '../harness/client.ts';
import type { Namespace } from '../harness/cluster.ts';
import type { ControlPlane } from '../harness/control-plane.ts';
import { eventually } from '../harness/eventually.ts';

/** etcd's limit for one transaction. */
const BATCH = 128;

const base64 = (text: string) => Buffer.from(text).toString('base64');

/**
 * Stores objects that differ from `model` in the fields that `make` gives. The API server has made the model, so
 * they all have its defaults and its `managedFields`.
 */
export async function preload(
  { etcdUrl }: ControlPlane,
  namespace: Namespace,
  model: Json,
  count: number,
  make: (index: number) => Json,
) {
  const plural = `${model.kind.toLowerCase()}s`;
  const folder = ['/registry', ...model.apiVersion.split('/').slice(0, -1), plural, namespace.name].join('/');
  const putOf = (index: number) => {
    const { metadata, spec, status } = make(index);
    const object = {
      ...model,
      metadata: { ...model.metadata, uid: randomUUID(), resourceVersion: undefined, ...metadata },
      spec: { ...model.spec, ...spec },
      status: model.status && { ...model.status, ...status },
    };
    return {
      requestPut: { key: base64(`${folder}/${metadata.name}`), value: base64(JSON.stringify(object)) },
    };
  };
  for (let first = 0; first < count; first += BATCH) {
    const success = Array.from({ length: Math.min(BATCH, count - first) }, (_, index) =>
      putOf(first + index),
    );
    const response = await fetch(`${etcdUrl}/v3/kv/txn`, {
      method: 'POST',
      body: JSON.stringify({ success }),
    });
    const reply = await response.text();
    if (!response.ok) throw new Error(`etcd refused the objects: ${reply}`);
  }
  if (count === 0) return;
  const group = model.apiVersion === 'v1' ? '/api' : '/apis';
  const last = `${group}/${model.apiVersion}/namespaces/${namespace.name}/${plural}/${make(count - 1).metadata.name}`;
  const isCached = async () => (await namespace.request('GET', `${last}?resourceVersion=0`)).status === 200;
  await eventually(isCached, { timeoutMs: 600_000, intervalMs: 500 });
}
