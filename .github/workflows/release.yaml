# Builds a release for a tag such as v0.1.0, pushes its image and chart, and leaves the rest as a draft to publish.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  DOWNLOADS: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
defaults:
  run:
    shell: bash

jobs:
  platform:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: make dist-platform "IMAGE=ghcr.io/$(tr '[:upper:]' '[:lower:]' <<<"$GITHUB_REPOSITORY")"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: platform
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: target/dist
          merge-multiple: true
      - uses: mamba-org/setup-micromamba@v2
      - name: Name the image
        run: printf 'IMAGE=ghcr.io/%s\nVERSION=%s\n' "${GITHUB_REPOSITORY,,}" "${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - run: release/common target/dist
      - name: Push the image, for both architectures, and the chart
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            skopeo copy "docker-archive:target/dist/narthex_${VERSION}_linux_${arch}_image.tar" "docker://$IMAGE:$VERSION-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
          "$(release/tools)/helm" push "target/dist/narthex-$VERSION.tgz" "oci://$IMAGE/charts"
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes target/dist/*
