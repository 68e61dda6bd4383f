#!/bin/sh
# Usage: build.sh CC CORE OUT. CORE is the folder of ggml's libraries. CC may be MinGW's.
set -eu
cc=$1 core=$2 out=$3
source=$(cd "$(dirname "$0")" && pwd)/stand-in.c
mkdir -p "$out/rocm" "$out/driver"
cd "$out"

build() {
    file=$1 part=$2
    shift 2
    "$cc" -shared -fPIC -Wl,-soname,"$(basename "$file")" -o "$file" "-D$part" "$source" "$@"
}

case $("$cc" -dumpmachine) in
*mingw*)
    ggml=ggml.dll module=ggml-hip.dll comgr=amd_comgr.dll hip=amdhip64_7.dll
    lt=libhipblaslt.dll rocblas=rocblas.dll hipblas=hipblas.dll
    printf '1 VERSIONINFO FILEVERSION 10,0,3581,0 {}\n' | "$("$cc" -dumpmachine)-windres" -o version.o
    extra=version.o
    "$cc" -shared -o adapters.dll "$(dirname "$source")/adapters.c"
    ;;
*)
    ggml=libggml.so module=libggml-hip.so comgr=libamd_comgr.so.3 hip=libamdhip64.so.7
    lt=libhipblaslt.so.1 rocblas=librocblas.so.5 hipblas=libhipblas.so.3
    extra=-ldl
    ;;
esac

build rocm/$comgr LEAF
build rocm/$hip 'HIP="gfx1103"' $extra
build rocm/$lt LEAF
build rocm/$rocblas ROCBLAS rocm/$lt rocm/$hip
build rocm/$hipblas HIPBLAS rocm/$rocblas
build $module MODULE rocm/$hip rocm/$hipblas "$core/$ggml"
build driver/$comgr LEAF
build driver/$hip 'HIP="gfx90a:sramecc+:xnack-"' $extra
build newer-cpu.lib NEWER_CPU
build other-shim.lib OTHER_SHIM
build other-ggml.lib OTHER_GGML
