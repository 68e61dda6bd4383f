name: ROCm from wheels
description: Installs AMD's TheRock wheels for GGML_GPU_TARGETS into the project's .venv.

runs:
  using: composite
  steps:
    # The environment is never activated: the build must find it by itself.
    - shell: bash
      run: |
        python -m venv .venv
        python=.venv/bin/python
        if [ "$RUNNER_OS" = Windows ]; then python=.venv/Scripts/python.exe; fi
        "$python" -m pip install --no-cache-dir --index-url https://stable.repo.amd.com/rocm/whl-next/ \
          "rocm[libraries,devel,device-$GGML_GPU_TARGETS]==10.0.0"
        "$python" -m rocm_sdk init
