# Makes a release's files, as the artifact `release`. It publishes nothing: CONTRIBUTING.md has the steps after it.
# This workflow has not been run yet; see docs/testing.md.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      matrix:
        include:
          - { arch: x86_64, runner: ubuntu-24.04 }
          - { arch: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    # A new GCC over glibc 2.28 and its libstdc++, so that the libraries load on older distributions too.
    container: quay.io/pypa/manylinux_2_28_${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Install what the image lacks
        run: |
          dnf install --assumeyes zstd
          curl --proto '=https' --tlsv1.2 --silent --show-error --fail https://sh.rustup.rs | sh -s -- -y --profile minimal
          printf '%s\n' "$HOME/.cargo/bin" /opt/python/cp312-cp312/bin >>"$GITHUB_PATH"
      - run: cargo xtask dist platform --no-cross
      - uses: actions/upload-artifact@v4
        with:
          name: platform-${{ matrix.arch }}-linux
          path: target/dist/platforms

  windows:
    runs-on: windows-2022
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: cargo xtask dist platform
      - uses: actions/upload-artifact@v4
        with:
          name: platform-x86_64-windows
          path: target/dist/platforms

  release:
    needs: [linux, windows]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: platform-*
          merge-multiple: true
          path: target/dist/platforms
      - run: cargo xtask dist release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: target/dist/release
