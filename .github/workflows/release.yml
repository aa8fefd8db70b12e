# Publishes the archives and the image for a tag such as v0.1.0. Started by hand, it builds them and publishes nothing.
name: release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  archive:
    strategy:
      fail-fast: false
      matrix:
        # A Linux binary needs the C library that it was built on or a later one, so these are the oldest runners.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install GNU tar and coreutils
        if: runner.os == 'macOS'
        run: |
          brew install coreutils gnu-tar
          for formula in coreutils gnu-tar; do
            echo "$(brew --prefix "$formula")/libexec/gnubin" >>"$GITHUB_PATH"
          done
      - run: scripts/release-archive --out "$RUNNER_TEMP/dist"
      - name: Use the archive outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          mkdir unpacked
          tar --extract --file dist/*.tar.gz --directory unpacked --strip-components=1
          unpacked/bin/bowline init shop
          unpacked/bin/bowline validate --config shop
          if [[ "$RUNNER_OS $RUNNER_ARCH" == "Linux X64" ]]; then
            unpacked/bin/bowline apply --sandbox --config shop
          fi
      - name: Check that the tag is the binary's version
        if: github.event_name == 'push'
        run: |
          version=$("$RUNNER_TEMP/unpacked/bin/bowline" --version)
          if [[ "v${version##* }" != "$GITHUB_REF_NAME" ]]; then
            echo "the tag is $GITHUB_REF_NAME, but the binary is $version" >&2
            exit 1
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}
          path: ${{ runner.temp }}/dist
          if-no-files-found: error

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --file Containerfile --tag bowline .
      - name: Deploy to a sandbox from within the image
        run: docker run --rm --entrypoint sh bowline -ec 'bowline init shop; bowline apply --sandbox --config shop'
      - run: docker save --output "$RUNNER_TEMP/image.tar" bowline
      - uses: actions/upload-artifact@v4
        with:
          name: image
          path: ${{ runner.temp }}/image.tar

  # The only job that may write, and it runs nothing from the checkout.
  publish:
    if: github.event_name == 'push'
    needs: [archive, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          printenv GH_TOKEN | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
          docker load --input image.tar
          docker tag bowline "$image"
          docker push "$image"
      - name: Create the release
        run: |
          sha256sum --check ./*.tar.gz.sha256
          gh release create "$GITHUB_REF_NAME" ./*.tar.gz ./*.tar.gz.sha256 --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "[What has changed]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)"
