# Runs .ci/run, and beside it the jobs that it has no time for. They need root for their Debian chroots. The runners have no GPU.
# This workflow has not been run yet; see docs/testing.md.
name: Linux

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, cargo xtask vulkan, cargo xtask prebuilt, cargo xtask bundle builtin]
    container:
      image: rust:1-bookworm
      # The chroots mount /proc and /dev.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - name: Install what the image lacks
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          apt-get update
          apt-get install --yes --no-install-recommends debootstrap npm python3-pip python3-venv zstd
          rustup component add clippy rustfmt
      - run: ${{ matrix.command }}
