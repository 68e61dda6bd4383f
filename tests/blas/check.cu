// Compares each function of the built-in BLAS with a float64 reference.
// Usage: check ROUNDS LARGEST, where a round tries every function, type and transpose once, and no
// side of a matrix is longer than LARGEST.

#include <cstdio>
#include <functional>

#include "matrices.cuh"

enum class Call { Single, Listed, Strided };

struct Shape {
    bool transposes_a, transposes_b;
    int  m, n, k, batches;
};

struct Function {
    const char *         name;
    Call                 call;
    bool                 is_sgemm;
    const Format &       in;
    const Format &       out;
    hipblasComputeType_t compute;
};

static hipblasHandle_t handle;

static hipblasStatus_t multiply(const Function & f, const Shape & s, float alpha, Matrices & a, Matrices & b, float beta, Matrices & c) {
    const auto   op_a = s.transposes_a ? HIPBLAS_OP_T : HIPBLAS_OP_N, op_b = s.transposes_b ? HIPBLAS_OP_T : HIPBLAS_OP_N;
    const __half halves[] = { __float2half(alpha), __float2half(beta) };
    const bool   is_half  = f.compute == HIPBLAS_COMPUTE_16F;
    const void * any_alpha = is_half ? (const void *) &halves[0] : &alpha;
    const void * any_beta  = is_half ? (const void *) &halves[1] : &beta;
    switch (f.call) {
        case Call::Single:
            return f.is_sgemm ?
                hipblasSgemm(handle, op_a, op_b, s.m, s.n, s.k, &alpha, a.first<float>(), a.leading, b.first<float>(), b.leading,
                             &beta, c.first<float>(), c.leading) :
                hipblasGemmEx(handle, op_a, op_b, s.m, s.n, s.k, any_alpha, a.first(), f.in.type, a.leading, b.first(), f.in.type,
                              b.leading, any_beta, c.first(), f.out.type, c.leading, f.compute, HIPBLAS_GEMM_DEFAULT);
        case Call::Listed:
            return f.is_sgemm ?
                hipblasSgemmBatched(handle, op_a, op_b, s.m, s.n, s.k, &alpha, a.list<float>(), a.leading, b.list<float>(), b.leading,
                                    &beta, c.list<float>(), c.leading, s.batches) :
                hipblasGemmBatchedEx(handle, op_a, op_b, s.m, s.n, s.k, any_alpha, a.list(), f.in.type, a.leading, b.list(), f.in.type,
                                     b.leading, any_beta, c.list(), f.out.type, c.leading, s.batches, f.compute, HIPBLAS_GEMM_DEFAULT);
        default:
            return f.is_sgemm ?
                hipblasSgemmStridedBatched(handle, op_a, op_b, s.m, s.n, s.k, &alpha, a.first<float>(), a.leading, a.stride,
                                           b.first<float>(), b.leading, b.stride, &beta, c.first<float>(), c.leading, c.stride, s.batches) :
                hipblasGemmStridedBatchedEx(handle, op_a, op_b, s.m, s.n, s.k, any_alpha, a.first(), f.in.type, a.leading, a.stride,
                                            b.first(), f.in.type, b.leading, b.stride, any_beta, c.first(), f.out.type, c.leading,
                                            c.stride, s.batches, f.compute, HIPBLAS_GEMM_DEFAULT);
    }
}

static double check_gemm(Random & random, const Function & f, const Shape & s) {
    Matrices a(random, f.in, s.transposes_a ? s.k : s.m, s.transposes_a ? s.m : s.k, s.batches, random.one_in(4));
    Matrices b(random, f.in, s.transposes_b ? s.n : s.k, s.transposes_b ? s.k : s.n, s.batches, random.one_in(4));
    Matrices c(random, f.out, s.m, s.n, s.batches, false);
    // Eighths, which every type holds exactly.
    const float alpha = random.between(-12, 12) / 8.0, beta = random.one_in(2) ? 0 : random.between(-12, 12) / 8.0;
    if (alpha == 0) {
        a.values.assign(a.values.size(), NAN);
    }
    if (beta == 0) {
        c.values.assign(c.values.size(), NAN);
    }
    a.upload();
    b.upload();
    c.upload();
    require(multiply(f, s, alpha, a, b, beta, c) == HIPBLAS_STATUS_SUCCESS, "the call was refused");

    std::vector<double> bounds(c.values.size());
    for (int batch = 0; batch < s.batches; batch++) {
        for (int j = 0; j < s.n; j++) {
            for (int i = 0; i < s.m; i++) {
                double & result = c.at(batch, i, j);
                result          = beta == 0 ? 0 : beta * result;
                double size     = std::abs(result);
                for (int l = 0; alpha != 0 && l < s.k; l++) {
                    const double term = alpha * (s.transposes_a ? a.at(batch, l, i) : a.at(batch, i, l)) *
                                        (s.transposes_b ? b.at(batch, j, l) : b.at(batch, l, j));
                    result += term;
                    size += std::abs(term);
                }
                // A float sum's worst case, doubled for matrix cores that truncate; then one rounding
                // of the result, which in F16 may be subnormal.
                bounds[c.index(batch, i, j)] = 2 * (s.k + 2) * F32.rounding * size + f.out.rounding * (std::abs(result) + 0x1p-14);
            }
        }
    }
    return c.compare(bounds);
}

static double check_trsm(Random & random, const Shape & s) {
    Matrices    a(random, F32, s.n, s.n, s.batches, false), b(random, F32, s.m, s.n, s.batches, false);
    const float alpha = random.between(-12, 12) / 8.0;
    // A dominant diagonal keeps errors from growing, so that one bound holds for every element.
    for (int batch = 0; batch < s.batches; batch++) {
        for (int j = 0; j < s.n; j++) {
            for (int i = 0; i < s.n; i++) {
                double & element = a.at(batch, i, j);
                element = i > j ? NAN : float(i == j ? element + std::copysign(2, element) : element / s.n);
            }
        }
    }
    a.upload();
    b.upload();
    require(hipblasStrsmBatched(handle, HIPBLAS_SIDE_RIGHT, HIPBLAS_FILL_MODE_UPPER, HIPBLAS_OP_N, HIPBLAS_DIAG_NON_UNIT, s.m, s.n,
                                &alpha, a.list<float>(), a.leading, b.list<float>(), b.leading, s.batches) == HIPBLAS_STATUS_SUCCESS,
            "the call was refused");
    for (int batch = 0; batch < s.batches; batch++) {
        for (int i = 0; i < s.m; i++) {
            for (int j = 0; j < s.n; j++) {
                double rest = alpha * b.at(batch, i, j);
                for (int l = 0; l < j; l++) {
                    rest -= b.at(batch, i, l) * a.at(batch, l, j);
                }
                b.at(batch, i, j) = rest / a.at(batch, j, j);
            }
        }
    }
    return b.compare(std::vector<double>(b.values.size(), 2 * (s.n + 4) * F32.rounding));
}

static void check_refusals() {
    const float one     = 1;
    const auto  product = [&](int m, int lda, hipDataType a, hipDataType b, hipDataType c, hipblasComputeType_t compute) {
        return hipblasGemmEx(handle, HIPBLAS_OP_N, HIPBLAS_OP_N, m, 2, 2, &one, nullptr, a, lda, nullptr, b, 2, &one, nullptr, c, 2,
                             compute, HIPBLAS_GEMM_DEFAULT);
    };
    const auto solution = [&](hipblasSideMode_t side, hipblasFillMode_t fill, hipblasOperation_t op, hipblasDiagType_t diagonal) {
        return hipblasStrsmBatched(handle, side, fill, op, diagonal, 2, 2, &one, nullptr, 2, nullptr, 2, 1);
    };
    for (const auto status : {
             product(2, 2, F16.type, F32.type, F32.type, HIPBLAS_COMPUTE_32F),
             product(2, 2, F32.type, F32.type, F16.type, HIPBLAS_COMPUTE_32F),
             product(2, 2, F16.type, F16.type, BF16.type, HIPBLAS_COMPUTE_32F),
             product(2, 2, BF16.type, BF16.type, BF16.type, HIPBLAS_COMPUTE_16F),
             solution(HIPBLAS_SIDE_LEFT, HIPBLAS_FILL_MODE_UPPER, HIPBLAS_OP_N, HIPBLAS_DIAG_NON_UNIT),
             solution(HIPBLAS_SIDE_RIGHT, HIPBLAS_FILL_MODE_LOWER, HIPBLAS_OP_N, HIPBLAS_DIAG_NON_UNIT),
             solution(HIPBLAS_SIDE_RIGHT, HIPBLAS_FILL_MODE_UPPER, HIPBLAS_OP_T, HIPBLAS_DIAG_NON_UNIT),
             solution(HIPBLAS_SIDE_RIGHT, HIPBLAS_FILL_MODE_UPPER, HIPBLAS_OP_N, HIPBLAS_DIAG_UNIT),
         }) {
        require(status == HIPBLAS_STATUS_NOT_SUPPORTED, "a call that ggml never makes was not refused");
    }
    for (const auto status : { product(-1, 2, F32.type, F32.type, F32.type, HIPBLAS_COMPUTE_32F),
                               product(2, 1, F32.type, F32.type, F32.type, HIPBLAS_COMPUTE_32F) }) {
        require(status == HIPBLAS_STATUS_INVALID_VALUE, "an impossible size was not refused");
    }
    puts("ok: other types, other triangles and impossible sizes are refused");
}

// The shapes of one function. The first ones reach both tile sizes' edges and an empty sum, whatever the seed.
static std::vector<Shape> shapes(Random & random, bool is_batched, int rounds, int largest) {
    const auto side = [&] {
        const int length = random.between(0, random.one_in(2) ? largest : std::min(largest, 20));
        return random.one_in(3) ? length / 16 * 16 : length;
    };
    std::vector<Shape> all = { { true, false, largest, largest - 1, 72, is_batched ? 2 : 1 }, { true, false, 3, 5, 0, 1 } };
    for (int i = 0; i < 4 * rounds; i++) {
        all.push_back({ i % 2 == 0, i % 4 < 2, std::max(side(), i % 7), std::max(side(), i % 5), std::max(side(), 1),
                        is_batched ? random.between(1, 4) : 1 });
    }
    // An emulator has no time for many large blocks, or for more batches than one grid holds.
    if (largest >= 256) {
        for (int i = 0; i < 4; i++) {
            all.push_back({ i % 2 == 0, i % 4 < 2, 1500 + i, 1400 - i, 70 + i, 1 });
        }
        all.push_back({ true, false, 2, 3, 2, is_batched ? 70000 : 1 });
    }
    return all;
}

static void check_all(const std::string & name, const std::vector<Shape> & all, const std::function<double(const Shape &)> & check) {
    double worst = 0;
    for (const Shape & s : all) {
        try {
            worst = std::max(worst, check(s));
        } catch (const std::runtime_error & error) {
            fprintf(stderr, "%s, %c%c, m %d, n %d, k %d, %d batches:\n", name.c_str(), s.transposes_a ? 'T' : 'N',
                    s.transposes_b ? 'T' : 'N', s.m, s.n, s.k, s.batches);
            throw;
        }
    }
    printf("ok: %s, %zu cases, largest error %.2f of its bound\n", name.c_str(), all.size(), worst);
    fflush(stdout);
}

int main(int argc, char ** argv) try {
    require(argc == 3, "usage: check ROUNDS LARGEST");
    const int   rounds = std::stoi(argv[1]), largest = std::stoi(argv[2]);
    hipStream_t stream;
    require(hipblasCreate(&handle) == HIPBLAS_STATUS_SUCCESS && hipStreamCreate(&stream) == hipSuccess &&
                hipblasSetStream(handle, stream) == HIPBLAS_STATUS_SUCCESS, "there is no GPU");
    check_refusals();

    Random                random{ std::mt19937(1) };
    std::vector<Function> functions = {
        { "Sgemm", Call::Single, true, F32, F32, HIPBLAS_COMPUTE_32F },
        { "SgemmBatched", Call::Listed, true, F32, F32, HIPBLAS_COMPUTE_32F },
        { "SgemmStridedBatched", Call::Strided, true, F32, F32, HIPBLAS_COMPUTE_32F },
    };
    for (const auto & [name, call] : { std::pair{ "GemmEx", Call::Single }, { "GemmBatchedEx", Call::Listed },
                                       { "GemmStridedBatchedEx", Call::Strided } }) {
        functions.push_back({ name, call, false, F32, F32, HIPBLAS_COMPUTE_32F });
        functions.push_back({ name, call, false, F16, F16, HIPBLAS_COMPUTE_16F });
        functions.push_back({ name, call, false, F16, F32, HIPBLAS_COMPUTE_32F });
        functions.push_back({ name, call, false, BF16, BF16, HIPBLAS_COMPUTE_32F });
        functions.push_back({ name, call, false, BF16, F32, HIPBLAS_COMPUTE_32F });
    }
    for (const Function & f : functions) {
        check_all(std::string(f.name) + " " + f.in.name + " to " + f.out.name, shapes(random, f.call != Call::Single, rounds, largest),
                  [&](const Shape & s) { return check_gemm(random, f, s); });
    }
    check_all("StrsmBatched", shapes(random, true, rounds, largest), [&](const Shape & s) { return check_trsm(random, s); });
    require(hipblasDestroy(handle) == HIPBLAS_STATUS_SUCCESS, "the handle was not freed");
} catch (const std::exception & error) {
    fprintf(stderr, "error: %s\n", error.what());
    return 1;
}
