name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"

  check:
    needs: version
    uses: ./.github/workflows/ci.yml

  # Each architecture builds on a runner of its own, since the executable embeds the Node.js that builds it.
  build:
    needs: check
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build and push the image, and take the executables from it
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version-$ARCH
          docker build --file Containerfile --tag "$image" .
          docker run --rm "$image" /whereaboutsctl --version
          # A build that cannot compile the relay goes on without it. A release must not.
          docker run --rm "$image" /whereabouts-relay --version
          docker push "$image"
          mkdir rootfs out
          docker export "$(docker create "$image")" | tar -x -C rootfs
          (cd rootfs && tar -czf "../out/whereabouts-ts-$version-linux-$ARCH.tar.gz" whereabouts* kubectl-whereabouts install-cni LICENSE)
      - uses: actions/upload-artifact@v4
        with:
          name: executables-${{ matrix.arch }}
          path: out

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: actions/download-artifact@v4
        with:
          path: out
          merge-multiple: true
      # The CRDs have a file of their own, because deleting them erases every allocation.
      - name: Write the chart and the manifests
        run: |
          sed -i "s#localhost/whereabouts-ts#ghcr.io/${GITHUB_REPOSITORY,,}#" \
            manifests/chart/values.yaml manifests/whereabouts.yaml
          helm package manifests/chart --destination out
          cp manifests/whereabouts.yaml out/
          for crd in manifests/crds/*.yaml; do echo ---; cat "$crd"; done >out/whereabouts-crds.yaml
      - name: Publish the image, the chart, the manifests and the executables
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version"-{amd64,arm64}
          (cd out && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" out/* SHA256SUMS --verify-tag --generate-notes \
            --notes "Image for amd64 and arm64: \`$repository:$version\`"
