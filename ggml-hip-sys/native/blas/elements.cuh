// The three element types, and the 16-byte chunks in which the kernels move them.
#pragma once

#include <cstdint>

#include "platform.cuh"

namespace blas {

// Bit patterns, as the vendors' 16-bit classes change from release to release.
struct F16 {
    uint16_t bits;
};

struct BF16 {
    uint16_t bits;
};

constexpr int CHUNK_WORDS = 4;

#ifdef __HIP__
// As a struct, an array of these would be copied through scratch memory.
using Chunk = uint32_t __attribute__((ext_vector_type(CHUNK_WORDS)));
#else
struct alignas(16) Chunk {
    uint32_t words[CHUNK_WORDS];

    __device__ uint32_t & operator[](int index) { return words[index]; }

    __device__ uint32_t operator[](int index) const { return words[index]; }
};
#endif

template <typename T> constexpr int PER_CHUNK = sizeof(Chunk) / sizeof(T);

__device__ inline uint32_t bits_of(float x) { return __float_as_uint(x); }
__device__ inline uint32_t bits_of(F16 x) { return x.bits; }
__device__ inline uint32_t bits_of(BF16 x) { return x.bits; }

__device__ inline float widen(float x) { return x; }
__device__ inline float widen(F16 x) { return __half2float(__ushort_as_half(x.bits)); }
__device__ inline float widen(BF16 x) { return __uint_as_float(uint32_t(x.bits) << 16); }

__device__ inline void narrow(float x, float & to) { to = x; }
__device__ inline void narrow(float x, F16 & to) { to.bits = __half_as_ushort(__float2half(x)); }

__device__ inline void narrow(float x, BF16 & to) {
    // Rounds to nearest, ties to even. A NaN's payload must not carry into its sign.
    const uint32_t bits = bits_of(x);
    to.bits = x == x ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
}

// Adds to `sum` the products of the elements that two words hold.
template <typename T> __device__ inline float dot(uint32_t a, uint32_t b, float sum) {
    sum = fmaf(widen(T{ uint16_t(a) }), widen(T{ uint16_t(b) }), sum);
    return fmaf(widen(T{ uint16_t(a >> 16) }), widen(T{ uint16_t(b >> 16) }), sum);
}

template <> __device__ inline float dot<float>(uint32_t a, uint32_t b, float sum) {
    return fmaf(__uint_as_float(a), __uint_as_float(b), sum);
}

#ifdef __HIP_DEVICE_COMPILE__
#if __has_builtin(__builtin_amdgcn_fdot2)
template <> __device__ inline float dot<F16>(uint32_t a, uint32_t b, float sum) {
    using Pair = _Float16 __attribute__((ext_vector_type(2)));
    return __builtin_amdgcn_fdot2(__builtin_bit_cast(Pair, a), __builtin_bit_cast(Pair, b), sum, false);
}
#endif
#endif

}  // namespace blas
