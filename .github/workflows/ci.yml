name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # The tests of upgrades build earlier releases from the history.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          # The oldest version that the README promises.
          node-version: 20
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/cache@v4
        with:
          path: ~/.cache/whereabouts-ts
          key: tools-${{ runner.arch }}-${{ hashFiles('test/harness/tools.ts', 'test/harness/envtest.ts') }}
      - name: Allow the demo its network namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - run: npm run test:package

  # .ci/run leaves these tests out when it is not root.
  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The runner has containerd and runc, which came with Docker.
      - run: sudo apt-get update && sudo apt-get install --yes buildah busybox-static
      - run: npm ci
      - run: sudo env "PATH=$PATH" npm run e2e -- --short
