# Every push is checked. A tag such as v1.2.3 also builds the binaries, the image and the chart, and makes a release.
# The image is pushed only where the repository has the variable IMAGE (host/path, without a tag) and the secrets
# REGISTRY_USER and REGISTRY_PASSWORD.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  DENO_VERSION: 2.9.11

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          # The upgrade tests start from earlier commits.
          fetch-depth: 0
      # The test node needs root, Debian's containerd, and bridged traffic to pass through iptables.
      - run: sudo modprobe --all br_netfilter overlay iptable_filter iptable_nat
      - name: Run every check in a Debian container
        run: |
          docker run --rm --init --privileged --volume="$PWD:/src" --volume="$CONDA:$CONDA" --workdir=/src \
            --env=CONDA "node:$(<.node-version)-bookworm" \
            bash -c "git config --global safe.directory /src && PATH=\$PATH:\$CONDA/condabin .ci/run"
      - name: The tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(jq --raw-output .version deno.json)"

  binary:
    if: github.ref_type == 'tag'
    needs: check
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: linux-amd64 }
          - { runner: ubuntu-24.04-arm, platform: linux-arm64 }
          - { runner: macos-26, platform: darwin-arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    env:
      BINARY: dist/portico-${{ matrix.platform }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
        with:
          node-version-file: .node-version
      - run: npm install --global "deno@$DENO_VERSION"
      - name: Compile
        run: deno install --frozen && deno task compile && mv dist/portico "$BINARY"
      - name: Render an example
        run: '"$BINARY" render --controllers=ingress-merge -f examples/ingress-merge'
      - name: Run the binary against a control plane
        run: TEST_BINARY="$BINARY" deno task test tests/packaging_test.ts
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: portico-${{ matrix.platform }}
          path: ${{ env.BINARY }}

  image:
    if: github.ref_type == 'tag'
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      IMAGE: ${{ vars.IMAGE || 'portico' }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: docker/setup-buildx-action@e468171a9de216ec08956ac3ada2f0791b6bd435 # v3.11.1
      - name: Run the image as restricted as its Deployment is
        run: |
          docker buildx build --file=Containerfile --tag=portico --load .
          docker run --rm --interactive --read-only --cap-drop=ALL --security-opt=no-new-privileges --network=none \
            portico render --controllers=ingress-merge -f - < examples/ingress-merge/media.yaml
      - name: Sign in to the registry
        if: vars.IMAGE != ''
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
      - name: Build for both architectures
        env:
          PUSH: ${{ vars.IMAGE != '' }}
        run: |
          docker buildx build --file=Containerfile --platform=linux/amd64,linux/arm64 \
            --provenance=mode=max --sbom=true --tag="$IMAGE:${GITHUB_REF_NAME#v}" --push="$PUSH" .

  release:
    needs: [binary, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/download-artifact@018cc2cf5baa6db3ef3c5f8a56943fffe632ef53 # v6.0.0
        with:
          pattern: portico-*
          merge-multiple: true
      - name: Package the chart, with the image that was pushed as its default
        env:
          IMAGE: ${{ vars.IMAGE || 'replace-me.invalid/portico' }}
        run: |
          sed --in-place "s|repository: .*|repository: $IMAGE|" deploy/chart/values.yaml
          helm package deploy/chart
      - name: Publish the binaries and the chart
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum portico-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes portico-* SHA256SUMS
