// `npm run manifests` writes the plain manifests from the chart, so that the two cannot differ.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isScalar, parseAllDocuments, stringify, visit } from 'yaml';
import { codeOf, messageOf } from '../lib/unknown.ts';

const MANIFESTS = join(import.meta.dirname, '../manifests');
const HEADER =
  '# Written from the chart by `npm run manifests`. Change it with a kustomization, not by hand.\n';
const HELM_LABELS = /^(helm\.sh\/chart|app\.kubernetes\.io\/(managed-by|instance|name))$/;

export function renderPlainManifests(helm: string): string {
  const values = 'nameOverride=whereabouts,fullnameOverride=whereabouts,crds.install=false';
  const rendered = execFileSync(
    helm,
    ['template', 'whereabouts', join(MANIFESTS, 'chart'), '--set', values],
    {
      encoding: 'utf8',
      stdio: 'pipe',
    },
  );
  const objects = parseAllDocuments(rendered).map((document) => {
    visit(document, {
      Pair: (_, { key }) => (isScalar(key) && HELM_LABELS.test(String(key.value)) ? visit.REMOVE : undefined),
    });
    // The selector of upstream's plain DaemonSet, which has the same name and so can be replaced in place.
    if (document.get('kind') === 'DaemonSet') document.deleteIn(['spec', 'selector', 'matchLabels', 'app']);
    return stringify(document.toJS(), { aliasDuplicateObjects: false, lineWidth: 0, singleQuote: true });
  });
  return HEADER + objects.join('---\n');
}

if (import.meta.main) {
  try {
    writeFileSync(join(MANIFESTS, 'whereabouts.yaml'), renderPlainManifests('helm'));
  } catch (error) {
    const noHelm = 'helm is not on the PATH: install it, since the manifests are rendered from the chart';
    console.error(codeOf(error) === 'ENOENT' ? noHelm : messageOf(error));
    process.exitCode = 1;
  }
}
