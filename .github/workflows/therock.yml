# Builds on Linux with AMD's TheRock wheels, as a user would. The runners have no GPU.
# This workflow has not been run yet; see docs/testing.md.
name: TheRock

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

env:
  GGML_GPU_TARGETS: gfx1103

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - uses: ./.github/actions/rocm-wheels

      - uses: actions/cache@v4
        with:
          path: ~/.cache/llama-hip/lib
          key: native-${{ hashFiles('.github/actions/**', 'internal/ggml-hip-build/src/**', 'internal/ggml-hip-layout/src/pin.rs', 'ggml-hip-sys/**') }}
          restore-keys: native-

      - name: Report what was found
        run: cargo run --package rocm-locate

      - name: Build and answer a question
        run: cargo xtask demo

      - name: Test
        run: cargo xtask test

      - name: Keep the native logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs
          path: ~/.cache/llama-hip/logs
