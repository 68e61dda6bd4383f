// Random batches of matrices, each on the host in float64 and on the GPU in its own type.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "platform.cuh"

#ifndef __HIP__
#define hipDeviceSynchronize  cudaDeviceSynchronize
#define hipFree               cudaFree
#define hipMalloc             cudaMalloc
#define hipMemcpy             cudaMemcpy
#define hipMemcpyDeviceToHost cudaMemcpyDeviceToHost
#define hipMemcpyHostToDevice cudaMemcpyHostToDevice
#define hipStreamCreate       cudaStreamCreate
#endif

inline void require(bool holds, const std::string & complaint) {
    if (!holds) {
        throw std::runtime_error(complaint);
    }
}

struct Random {
    std::mt19937 engine;

    int between(int least, int most) { return least + engine() % (most - least + 1); }

    bool one_in(int count) { return between(1, count) == 1; }

    double real() { return engine() / 2147483648.0 - 1; }
};

struct Format {
    const char * name;
    hipDataType  type;
    int          bytes;
    // The largest relative error of one rounding.
    double       rounding;

    uint32_t encode(float value) const {
        uint32_t bits = 0;
        if (type == HIPBLAS_R_16F) {
            const __half half = __float2half(value);
            memcpy(&bits, &half, bytes);
            return bits;
        }
        memcpy(&bits, &value, sizeof(value));
        return bytes == 2 ? bits >> 16 : bits;
    }

    double decode(uint32_t bits) const {
        if (type == HIPBLAS_R_16F) {
            __half_raw half;
            half.x = bits;
            return __half2float(__half(half));
        }
        float value;
        bits <<= 32 - 8 * bytes;
        memcpy(&value, &bits, sizeof(value));
        return value;
    }
};

inline const Format F32{ "f32", HIPBLAS_R_32F, 4, 0x1p-24 };
inline const Format F16{ "f16", HIPBLAS_R_16F, 2, 0x1p-11 };
inline const Format BF16{ "bf16", HIPBLAS_R_16B, 2, 0x1p-8 };

class DeviceBytes {
  public:
    DeviceBytes() = default;
    DeviceBytes(const DeviceBytes &) = delete;

    ~DeviceBytes() { (void) hipFree(start); }

    void upload(const void * bytes, size_t size) {
        require(hipMalloc(&start, size) == hipSuccess && hipMemcpy(start, bytes, size, hipMemcpyHostToDevice) == hipSuccess,
                "cannot copy to the GPU");
    }

    char * start = nullptr;
};

// Everything around and between the matrices is NaN, which spoils a result that reads it.
class Matrices {
  public:
    // Half of them are packed or aligned as ggml's are; the others have odd gaps and addresses.
    Matrices(Random & random, const Format & format, int rows, int columns, int count, bool is_shared) :
        format(format),
        count(count) {
        const bool is_odd = random.one_in(2);
        leading = std::max(1, is_odd ? rows + random.between(0, 5) : (rows + 7) / 8 * 8);
        offset  = is_odd ? random.between(1, 7) : 8;
        const long long size = (long long) leading * columns + (is_odd ? random.between(0, 9) : 0);
        stride = is_shared ? 0 : size;
        values.assign(offset + stride * count + size + 8, NAN);
        for (int batch = 0; batch < (is_shared ? 1 : count); batch++) {
            for (int column = 0; column < columns; column++) {
                for (int row = 0; row < rows; row++) {
                    at(batch, row, column) = format.decode(format.encode(random.real()));
                }
            }
        }
    }

    size_t index(int batch, int row, int column) const { return offset + batch * stride + size_t(column) * leading + row; }

    double & at(int batch, int row, int column) { return values[index(batch, row, column)]; }

    void upload() {
        std::vector<char> bytes(values.size() * format.bytes);
        for (size_t i = 0; i < values.size(); i++) {
            const uint32_t bits = format.encode(values[i]);
            memcpy(&bytes[i * format.bytes], &bits, format.bytes);
        }
        elements.upload(bytes.data(), bytes.size());
        // Listed last to first, so that a kernel which took the list for a stride would fail.
        std::vector<void *> each;
        for (int batch = count - 1; batch >= 0; batch--) {
            each.push_back(elements.start + index(batch, 0, 0) * format.bytes);
        }
        pointers.upload(each.data(), each.size() * sizeof(void *));
    }

    template <typename T = void> T * first() const { return reinterpret_cast<T *>(elements.start + offset * format.bytes); }

    template <typename T = void> T ** list() const { return reinterpret_cast<T **>(pointers.start); }

    // Compares the GPU's copy with `values`, and returns the largest share of its bound that an error took.
    double compare(const std::vector<double> & bounds) const {
        std::vector<char> bytes(values.size() * format.bytes);
        require(hipDeviceSynchronize() == hipSuccess &&
                    hipMemcpy(bytes.data(), elements.start, bytes.size(), hipMemcpyDeviceToHost) == hipSuccess,
                "the kernel failed");
        double worst = 0;
        for (size_t i = 0; i < values.size(); i++) {
            uint32_t bits = 0;
            memcpy(&bits, &bytes[i * format.bytes], format.bytes);
            const double found = format.decode(bits), error = std::abs(found - values[i]);
            // The gaps must keep their very bits.
            if (std::isnan(values[i]) ? bits != format.encode(NAN) : !(error <= bounds[i])) {
                throw std::runtime_error("element " + std::to_string(i) + " is " + std::to_string(found) + ", not " +
                                         std::to_string(values[i]));
            }
            worst = error > 0 ? std::max(worst, error / bounds[i]) : worst;
        }
        return worst;
    }

    const Format &      format;
    const int           count;
    int                 leading;
    long long           stride;
    std::vector<double> values;

  private:
    int         offset;
    DeviceBytes elements, pointers;
};
