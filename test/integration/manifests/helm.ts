import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { findTool, type Json, output, ROOT } from '../../harness/index.ts';

export const MANIFESTS = join(ROOT, 'manifests');
export const CHART = join(MANIFESTS, 'chart');

export const helm = async (args: string[], values = {}) =>
  output(await findTool('helm'), args, { input: JSON.stringify(values) });

export async function render(values = {}, release = 'test') {
  const text = await helm(['template', release, CHART, '--values', '-'], values);
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  const all = (kind: string) => objects.filter((object) => object.kind === kind);
  const pod = (kind: string) => all(kind)[0]?.spec.template.spec;
  return { objects, all, nodePod: pod('DaemonSet'), operatorPod: pod('Deployment') };
}

/** The `--name=value` arguments of the operator's pod, in the form that `startOperator` takes. */
export const flagsOf = (operatorPod: Json): Record<string, string> =>
  Object.fromEntries(operatorPod.containers[0].args.slice(1).map((arg: string) => arg.slice(2).split('=')));
