#include "simulator/libraries/gemm.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>
#include <vector>

#include "simulator/address_space.h"
#include "simulator/knobs.h"
#include "simulator/libraries/arithmetic.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
/// It is enough to spoil the start of a workspace, which has many megabytes.
constexpr size_t kSpoiltBytes = 4096;

/// op(matrix), as an array of columns: dims[2] counts them, and dims[3] counts the rows.
Array Columns(const Matrix& matrix, cublasOperation_t op = CUBLAS_OP_N) {
  Array array{const_cast<void*>(matrix.data),
              matrix.type == CUDA_R_16BF,
              {1, 1, matrix.columns, matrix.rows},
              {0, 0, matrix.leading, 1}};
  if (op != CUBLAS_OP_N) {
    std::swap(array.dims[2], array.dims[3]);
    std::swap(array.strides[2], array.strides[3]);
  }
  return array;
}

Array Bias(const Gemm& gemm) {
  return Columns({gemm.bias, gemm.d.type, gemm.d.rows, 1, gemm.d.rows});
}

Array BeforeGelu(const Gemm& gemm) {
  return Columns({gemm.before_gelu, gemm.d.type, gemm.d.rows, gemm.d.columns, gemm.d.leading});
}

Array Sums(const Gemm& gemm) {
  const bool of_a = gemm.sums_of_a != nullptr;
  const int64_t count = of_a ? gemm.d.rows : gemm.d.columns;
  return Columns({of_a ? gemm.sums_of_a : gemm.sums_of_b, gemm.d.type, count, 1, count});
}

void ComputeSums(const Gemm& gemm) {
  const bool of_a = gemm.sums_of_a != nullptr;
  const Array factor = of_a ? Columns(gemm.a, gemm.op_a) : Columns(gemm.b, gemm.op_b);
  const std::vector<float> values = Gather(factor);
  std::vector<double> sums(Sums(gemm).count());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    sums[of_a ? i % factor.dims[3] : i / factor.dims[3]] += values[i];
  Scatter(sums, Sums(gemm));
}

void CountKind(const Gemm& gemm) {
  if (gemm.a.type == CUDA_R_32F) {
    ++Count().float_products;
    return;
  }
  constexpr int64_t kLarge = 1024;
  const auto unaligned = [](const Matrix& x) {
    return x.rows > kLarge && ((x.rows | x.leading) % 8 != 0 || !IsAligned(x.data, 16));
  };
  if (unaligned(gemm.a) || unaligned(gemm.b) || unaligned(gemm.d)) ++Count().unaligned_products;
}

void CheckLayout(const char* name, const Matrix& matrix) {
  Require(std::min(matrix.rows, matrix.columns) >= 0 &&
              std::max({matrix.rows, matrix.columns, matrix.leading}) <= INT32_MAX,
          kInvalid, "{} is {} x {} with leading dimension {}, out of range", name, matrix.rows,
          matrix.columns, matrix.leading);
  Require(matrix.leading >= std::max<int64_t>(matrix.rows, 1), kInvalid,
          "{} is stored with {} rows, but its leading dimension is {}", name, matrix.rows,
          matrix.leading);
}

bool TypesAreLegal(const Gemm& gemm) {
  if (gemm.a.type != gemm.b.type || gemm.c.type != gemm.d.type) return false;
  const bool all_float = gemm.a.type == CUDA_R_32F && gemm.d.type == CUDA_R_32F;
  if (gemm.compute == CUBLAS_COMPUTE_32F_FAST_TF32) return all_float && Capability() >= 80;
  if (gemm.compute != CUBLAS_COMPUTE_32F && gemm.compute != CUBLAS_COMPUTE_32F_PEDANTIC)
    return false;
  return all_float || (gemm.a.type == CUDA_R_16BF && Capability() >= 80 &&
                       (gemm.d.type == CUDA_R_16BF || gemm.d.type == CUDA_R_32F));
}

void Compute(const Gemm& gemm) {
  const int bits = gemm.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ? kTf32Mantissa : kFloatMantissa;
  const Array a = Columns(gemm.a, gemm.op_a);
  const int64_t m = gemm.d.rows;
  const int64_t n = gemm.d.columns;
  const int64_t k = a.dims[2];
  std::vector<double> d(m * n);
  AddProduct(n, m, k, Gather(Columns(gemm.b, gemm.op_b), bits).data(), k, 1, Gather(a, bits).data(),
             d.data());
  const float error = InjectedFault() == Fault::kWrongGemm ? 1.05F : 1;
  Blend(d, gemm.alpha * error, gemm.beta, Columns(gemm.c));
  if (gemm.bias != nullptr) {
    const std::vector<float> bias = Gather(Bias(gemm));
    for (int64_t column = 0; column < n; ++column) {
      for (int64_t row = 0; row < m; ++row) d[column * m + row] += bias[row];
    }
  }
  if (gemm.relu) {
    // It normally keeps NaN, so that poison shows.
    const bool lossy = InjectedFault() == Fault::kLossyRelu;
    for (double& value : d) value = value < 0 || (lossy && std::isnan(value)) ? 0 : value;
  }
  if (gemm.before_gelu != nullptr) Scatter(d, BeforeGelu(gemm));
  if (gemm.gelu) {
    const double slope = std::sqrt(2 / std::numbers::pi);
    for (double& x : d) x *= (1 + std::tanh(slope * (x + 0.044715 * x * x * x))) / 2;
  }
  if (Sums(gemm).data != nullptr) ComputeSums(gemm);
  Scatter(d, Columns(gemm.d));
}

}  // namespace

float ReadScalar(const char* name, const void* scalar) {
  Require(scalar != nullptr && !IsDeviceAddress(scalar), kInvalid, "{} is not on the host", name);
  return *static_cast<const float*>(scalar);
}

void CheckProblem(const Gemm& gemm) {
  for (const cublasOperation_t op : {gemm.op_a, gemm.op_b}) {
    Require(op == CUBLAS_OP_N || op == CUBLAS_OP_T || op == CUBLAS_OP_C, kInvalid,
            "{} is no transposition", int{op});
  }
  CheckLayout("A", gemm.a);
  CheckLayout("B", gemm.b);
  CheckLayout("C", gemm.c);
  CheckLayout("D", gemm.d);
  const Extents a = Columns(gemm.a, gemm.op_a).dims;
  const Extents b = Columns(gemm.b, gemm.op_b).dims;
  Require(a[2] == b[3] && a[3] == gemm.d.rows && b[2] == gemm.d.columns &&
              gemm.c.rows == gemm.d.rows && gemm.c.columns == gemm.d.columns,
          kInvalid, "op(A) is {} x {}, op(B) {} x {}, C {} x {} and D {} x {}", a[3], a[2], b[3],
          b[2], gemm.c.rows, gemm.c.columns, gemm.d.rows, gemm.d.columns);
  Require(TypesAreLegal(gemm), CUBLAS_STATUS_NOT_SUPPORTED,
          "A, B, C and D of types {}, {}, {} and {} do not go with compute type {}",
          int{gemm.a.type}, int{gemm.b.type}, int{gemm.c.type}, int{gemm.d.type},
          int{gemm.compute});
}

bool SubmitGemm(const Gemm& gemm, void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  const size_t spoilt = std::min(workspace_bytes, kSpoiltBytes);
  Work work{.name = "a matrix product", .run = [=] {
              if (spoilt != 0) std::memset(workspace, kPoison, spoilt);
              Compute(gemm);
            }};
  const Use scratch{"the workspace", workspace, workspace_bytes};
  if (workspace_bytes != 0) work.uses.push_back(scratch);
  const Array d = Columns(gemm.d);
  const auto use = [&](const char* name, const Array& array, bool may_be_d) {
    if (array.count() == 0) return;
    Require(IsAligned(array.data, array.element_bytes()), kInvalid, "{} is misaligned", name);
    Require(may_be_d || !Collide(array, d), kInvalid, "{} overlaps the result", name);
    work.uses.push_back(array.AsUse(name));
    Require(!Overlap(work.uses.back(), scratch), kInvalid, "{} overlaps the workspace", name);
  };
  use("A", Columns(gemm.a), false);
  use("B", Columns(gemm.b), false);
  use("the result", d, true);
  const bool in_place = gemm.c.data == gemm.d.data && gemm.c.leading == gemm.d.leading;
  if (gemm.beta != 0) use("C", Columns(gemm.c), in_place);
  if (gemm.bias != nullptr) use("the bias", Bias(gemm), false);
  if (gemm.before_gelu != nullptr) use("the input of GELU", BeforeGelu(gemm), false);
  if (Sums(gemm).data != nullptr) use("the bias's gradient", Sums(gemm), false);
  CountKind(gemm);
  return SubmitForLibrary(stream, std::move(work));
}

bool SubmitListedGemms(const Gemm& gemm, int count, void* workspace, size_t workspace_bytes,
                       cudaStream_t stream) {
  const int device = UsableStream(stream).device();
  const auto run = [=] {
    std::memset(workspace, kPoison, std::min(workspace_bytes, kSpoiltBytes));
    for (int i = 0; i < count; ++i) {
      Gemm one = gemm;
      for (Matrix* matrix : {&one.a, &one.b, &one.c, &one.d}) {
        matrix->data = static_cast<const void* const*>(matrix->data)[i];
        Require(IsAligned(matrix->data, 16), cudaErrorMisalignedAddress,
                "a matrix of product {} is not aligned to 16 bytes", i);
        CheckUse(Columns(*matrix).AsUse("a listed matrix"), device);
      }
      Compute(one);
    }
  };
  Work work{.name = "listed matrix products", .run = run};
  for (const Matrix& matrix : {gemm.a, gemm.b, gemm.d}) {
    work.uses.push_back({"a list of matrices", matrix.data, count * sizeof(void*)});
  }
  work.uses.push_back({"the workspace", workspace, workspace_bytes});
  CountKind(gemm);
  return SubmitForLibrary(stream, std::move(work));
}

}  // namespace singa::simulator
