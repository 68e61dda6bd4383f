# Builds with AMD's TheRock wheels, as a user would. The runners have no GPU.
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
  ROCM_INDEX: https://stable.repo.amd.com/rocm/whl-next/
  ROCM_VERSION: 10.0.0

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, windows-2022]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 180
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      # The environment is never activated: the build must find the project's .venv by itself.
      - name: Install ROCm
        run: |
          python -m venv .venv
          python=.venv/bin/python
          if [ "$RUNNER_OS" = Windows ]; then python=.venv/Scripts/python.exe; fi
          "$python" -m pip install --no-cache-dir --index-url "$ROCM_INDEX" \
            "rocm[libraries,devel,device-$GGML_GPU_TARGETS]==$ROCM_VERSION"
          "$python" -m rocm_sdk init
          echo "LLAMA_HIP_CACHE=$RUNNER_TEMP/llama-hip" >> "$GITHUB_ENV"

      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/llama-hip/lib
          key: native-${{ matrix.os }}-${{ env.ROCM_VERSION }}-${{ hashFiles('ggml-hip-build/src/**', 'ggml-hip-layout/src/pin.rs', 'ggml-hip-sys/cmake/**', 'ggml-hip-sys/shim/**') }}
          restore-keys: native-${{ matrix.os }}-${{ env.ROCM_VERSION }}-

      # Git's bash has a `link` of its own, so Cargo runs in PowerShell, as it would for a user.
      - name: Report what was found
        shell: pwsh
        run: cargo run --package rocm-locate

      - name: Build and answer a question
        shell: pwsh
        run: cargo xtask demo

      - name: Test
        shell: pwsh
        run: cargo xtask test

      - name: Keep the native logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.os }}
          path: ${{ runner.temp }}/llama-hip/logs
