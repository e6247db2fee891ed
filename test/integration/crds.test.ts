import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import { IP_POOLS, NODE_SLICE_POOLS, RESERVATIONS } from '../../lib/records/kinds.ts';
import { CRDS, findTool, output, readManifests, ROOT, scratchDir } from '../harness/index.ts';
import { directNetwork } from './direct-network.ts';

const KINDS = join(ROOT, 'lib/records/kinds.ts');
const program = ts.createProgram([KINDS], { strict: true, types: [], lib: ['lib.es5.d.ts'], noEmit: true });
const checker = program.getTypeChecker();
const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(KINDS)));

/** Field names, with "?" when optional, down to `string`, `number`, `boolean` or the allowed values. */
function shapeOfType(declared: ts.Type) {
  const type = checker.getNonNullableType(declared);
  if (checker.isArrayType(type)) return [shapeOfType(type.getNumberIndexType())];
  if (!(type.flags & ts.TypeFlags.Object)) return checker.typeToString(type).split(' | ').sort().join();
  if (type.getStringIndexType()) return { '*': shapeOfType(type.getStringIndexType()) };
  const fields = type.getProperties().map((field) => {
    const name = field.name + (field.flags & ts.SymbolFlags.Optional ? '?' : '');
    return [name, shapeOfType(checker.getTypeOfSymbol(field))];
  });
  return Object.fromEntries(fields.filter(([name]) => name !== 'metadata'));
}

function shapeOfSchema({ type, items, additionalProperties, properties, required = [], enum: values }) {
  if (type === 'array') return [shapeOfSchema(items)];
  if (values)
    return values
      .map((value) => `"${value}"`)
      .sort()
      .join();
  if (type !== 'object') return type === 'integer' ? 'number' : type;
  if (additionalProperties) return { '*': shapeOfSchema(additionalProperties) };
  return Object.fromEntries(
    Object.entries(properties)
      .filter(([name]) => name !== 'metadata')
      .map(([name, schema]) => [name + (required.includes(name) ? '' : '?'), shapeOfSchema(schema)]),
  );
}

test.each([IP_POOLS, RESERVATIONS, NODE_SLICE_POOLS])(
  'the CRD of $kind has the fields of its TypeScript type, and no others',
  ({ apiVersion, kind, plural }) => {
    const { group, names, versions } = readManifests(CRDS).find(({ spec }) => spec.names.kind === kind).spec;
    expect([names.plural, versions.map(({ name }) => `${group}/${name}`)]).toEqual([plural, [apiVersion]]);
    const type = checker.getDeclaredTypeOfSymbol(exported.find(({ name }) => name === kind));
    expect(shapeOfSchema(versions[0].schema.openAPIV3Schema)).toEqual(shapeOfType(type));
  },
);

test('kubectl get orip shows each address with its pod, interface and node', async () => {
  const net = await directNetwork({ range: 'fd00::/64', network_name: 'blue' });
  await net.add('web', { ifName: 'data0' });
  const args = ['--kubeconfig', net.ns.kubeconfig, '--cache-dir', scratchDir(), 'get', 'orip'];
  const [header, row] = (await output(await findTool('kubectl'), args)).split('\n');
  expect([header, row].map((line) => line.split(/ +/).slice(0, 5))).toEqual([
    ['NAME', 'ADDRESS', 'PODREF', 'IFNAME', 'NODE'],
    ['blue-fd00--1', 'fd00::1', `${net.ns.name}/web`, 'data0', 'node-1'],
  ]);
});
