import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const PROGRAMS = ['cni', 'install-cni', 'operator', 'ctl'];
const PURE = ['address', 'config', 'allocation', 'pools', 'records'];

const outOfTree = (folders) => ({
  regex: `^(\\.\\./)+(${[...folders, 'test'].join('|')})/`,
  message: 'Programs import only lib/, and lib/ imports no program.',
});
const STORE_INTERNALS = {
  regex: '(^|/)store/[^/]+/',
  message: 'How allocations are stored is known only inside lib/store. Use the files at its top level.',
};
const forbid = (files, ...patterns) => ({
  files,
  rules: { 'no-restricted-imports': ['error', { patterns: [STORE_INTERNALS, ...patterns] }] },
});
// lib/cni is the protocol, so from inside lib/ only a path that climbs out of it names the program cni/.
const leavingLib = (depth) => [
  outOfTree(PROGRAMS.filter((name) => name !== 'cni')),
  { ...outOfTree([]), regex: `^(\\.\\./){${depth + 1},}cni/` },
];

export default defineConfig(
  { ignores: ['dist', '.cache'] },
  js.configs.recommended,
  {
    files: ['test/**', '**/*.mjs', '*.ts'],
    extends: [tseslint.configs.recommended],
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { ignoreUsingDeclarations: true }],
    },
  },
  {
    files: ['lib', 'release', ...PROGRAMS].map((folder) => `${folder}/**/*.ts`),
    extends: [tseslint.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      complexity: ['error', 20],
      'max-depth': ['error', 4],
      '@typescript-eslint/restrict-template-expressions': [
        'error',
        { allowNumber: true, allowBoolean: true },
      ],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    },
  },
  ...PROGRAMS.map((own) => forbid([`${own}/**`], outOfTree(PROGRAMS.filter((other) => other !== own)))),
  ...[0, 1, 2].map((depth) => forbid([`lib/${'*/'.repeat(depth)}**`], ...leavingLib(depth))),
  forbid(
    PURE.map((folder) => `lib/${folder}/**`),
    ...leavingLib(1),
    {
      // store/pool.ts only names a pool.
      regex:
        '^node:(fs|net|tls|https?|child_process)|^\\.\\./(kube|store(?!/pool\\.ts)|inventory|ipam|plugin|cleanup)/',
      allowTypeImports: true,
      message: 'This folder holds pure rules: no I/O.',
    },
  ),
);
