# Builds and tests with MSVC, from a shell that is no developer prompt. The runners have no GPU.
# This workflow has not been run yet; see docs/testing.md.
name: Windows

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
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2022, windows-2025]
        module: [cpu, vulkan, hip]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 180
    env:
      GGML_HIP: ${{ matrix.module == 'hip' && 'on' || 'off' }}
      GGML_GPU_TARGETS: ${{ matrix.module == 'hip' && 'gfx1103' || '' }}
      GGML_VULKAN: ${{ matrix.module == 'vulkan' && 'on' || 'off' }}
    steps:
      - uses: actions/checkout@v4

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - uses: ./.github/actions/rocm-wheels
        if: matrix.module == 'hip'

      - name: Build and answer a question
        run: cargo xtask demo

      - name: Run a bundle, which must hold the module
        shell: pwsh
        env:
          MODULE: ${{ matrix.module }}
        run: |
          $PSNativeCommandUseErrorActionPreference = $true
          cargo build --package llama-hip-cli
          target/debug/llama-hip bundle target/debug/llama-hip.exe --out "my 程序"
          Get-Item "my 程序/bin/ggml-$env:MODULE.dll"
          & "my 程序/bin/llama-hip.exe" doctor --report

      - name: Test
        run: cargo xtask test

      - name: Keep the native logs
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.os }}-${{ matrix.module }}
          path: ~/AppData/Local/llama-hip/logs
