// Small real libraries with the names and the imports of ROCm's. build.sh compiles each part.
#include <stddef.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#define load_comgr() LoadLibraryA("amd_comgr.dll")
#else
#include <dlfcn.h>
#define load_comgr() dlopen("libamd_comgr.so.3", RTLD_NOW)
#endif

#if defined(LEAF)
int leaf(void) { return 0; }

#elif defined(HIP)
int hipInit(void) { return load_comgr() ? 0 : 1; }
int hipGetDevicePropertiesR0600(char * properties, int device) {
    if (device != 0) return 101;
    strcpy(properties + 1160, HIP);
    return 0;
}

#elif defined(ROCBLAS)
int leaf(void), hipInit(void);
int rocblas_initialize(void) { return leaf() + hipInit(); }

#elif defined(HIPBLAS)
int rocblas_initialize(void);
int hipblasCreate(void) { return rocblas_initialize(); }

#elif defined(MODULE)
int hipInit(void), hipblasCreate(void);
void * ggml_backend_reg_get(size_t index);
// ggml accepts a back end that it already has, so the CPU's serves.
void * ggml_backend_init(void) { return hipInit() + hipblasCreate() == 0 ? ggml_backend_reg_get(0) : NULL; }

#elif defined(NEWER_CPU)
int ggml_backend_score(void) { return 0; }

#elif defined(OTHER_SHIM)
const char * lh_headers_of_llama_hip_shim(void) { return "0123456789abcdef"; }

#elif defined(OTHER_GGML)
void * ggml_init(void) { return NULL; }
#endif
