#include "backend/cuda/libraries/blas.h"

#include "core/check.h"

namespace singa::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

void CheckBlas(cublasStatus_t status, const char* doing) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  Check(cudaGetLastError(), doing);  // It says more, if it is the cause.
  Fail<Error>("cuBLAS failed while {}: {}", doing, cublasGetStatusString(status));
}

void CheckProduct(cublasStatus_t status) { CheckBlas(status, "multiplying matrices"); }
void CheckDescription(cublasStatus_t status) { CheckBlas(status, "describing a matrix product"); }

size_t ElementBytes(const Gemm::Matrix& matrix) { return matrix.type == CUDA_R_32F ? 4 : 2; }
size_t PitchBytes(const Gemm::Matrix& matrix) { return matrix.pitch * ElementBytes(matrix); }

/// What every column's address is a multiple of. Heuristics assume 256 bytes unless told.
uint32_t AlignmentOf(const Gemm::Matrix& matrix) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(matrix.data) | PitchBytes(matrix) | 256;
  return static_cast<uint32_t>(bits & -bits);
}

template <typename Value>
void Set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, const Value& value) {
  CheckDescription(cublasLtMatmulDescSetAttribute(operation, name, static_cast<const void*>(&value),
                                                  sizeof(Value)));
}

template <typename Value>
void Set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
         const Value& value) {
  CheckDescription(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof(Value)));
}

void SetAddresses(cublasLtMatmulDesc_t operation, const GemmEpilogue& epilogue) {
  if (epilogue.bias != nullptr) Set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue.bias);
  if (epilogue.before != nullptr)
    Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, epilogue.before);
}

}  // namespace

Blas::Blas(const Context& context) : context_(context) {
  const Queue::Turn turn(*context_.queue);
  cublasHandle_t plain = nullptr;
  CheckBlas(cublasCreate(&plain), "starting");
  plain_.reset(plain);
  CheckBlas(cublasSetMathMode(plain, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "starting");
  cublasLtHandle_t fused = nullptr;
  CheckBlas(cublasLtCreate(&fused), "starting");
  fused_.reset(fused);
}

cublasComputeType_t Blas::ComputeType(cudaDataType_t factors) const {
  const bool rounds = factors == CUDA_R_32F && context_.precision != Precision::kFloat32;
  return rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

void Blas::Bind(size_t offset) {
  // Setting the stream drops the workspace, without which cuBLAS would allocate in a recording.
  CheckProduct(cublasSetStream(plain_.get(), Queue::Turn(*context_.queue).stream()));
  CheckProduct(cublasSetWorkspace(plain_.get(),
                                  static_cast<std::byte*>(context_.scratch.get()) + offset,
                                  Context::kScratchBytes - offset));
}

void Blas::Multiply(const Gemm& gemm) {
  const auto& [m, n, k, a, b, c, adds, count, groups] = gemm;
  const Queue::Turn turn(*context_.queue);
  if (groups > 2 && TryListed(gemm)) return;
  Bind();
  if (count == 1 && groups == 1) {
    CheckProduct(cublasGemmEx(plain_.get(), a.op, b.op, m, n, k, &kOne, a.data, a.type, a.pitch,
                              b.data, b.type, b.pitch, adds ? &kOne : &kZero, c.data, c.type,
                              c.pitch, ComputeType(a.type), CUBLAS_GEMM_DEFAULT));
    return;
  }
  for (int group = 0; group < groups; ++group) {
    const auto first = [&](const Gemm::Matrix& matrix) {
      return static_cast<float*>(matrix.data) + group * matrix.group_stride;
    };
    CheckProduct(cublasGemmStridedBatchedEx(
        plain_.get(), a.op, b.op, m, n, k, &kOne, first(a), a.type, a.pitch, a.stride, first(b),
        b.type, b.pitch, b.stride, adds ? &kOne : &kZero, first(c), c.type, c.pitch, c.stride,
        count, ComputeType(a.type), CUBLAS_GEMM_DEFAULT));
  }
}

bool Blas::TryListed(const Gemm& gemm) {
  const auto& [m, n, k, a, b, c, adds, count, groups] = gemm;
  const int64_t products = int64_t{groups} * count;
  const size_t bytes = AlignUp(3 * products * sizeof(void*));
  // cuBLAS cannot see the addresses, and may take each for a multiple of 16 bytes.
  const auto aligned = [](const Gemm::Matrix& matrix) {
    return reinterpret_cast<uintptr_t>(matrix.data) % 16 == 0 &&
           (matrix.stride | matrix.group_stride) % 4 == 0;
  };
  if (bytes > Context::kScratchBytes / 8 || !aligned(a) || !aligned(b) || !aligned(c)) return false;
  auto* const addresses = static_cast<void**>(context_.scratch.get());
  ListMatrices(*context_.queue, gemm, addresses);
  Bind(bytes);
  CheckProduct(cublasGemmBatchedEx(
      plain_.get(), a.op, b.op, m, n, k, &kOne, addresses, a.type, a.pitch, addresses + products,
      b.type, b.pitch, adds ? &kOne : &kZero, addresses + 2 * products, c.type, c.pitch,
      static_cast<int>(products), ComputeType(a.type), CUBLAS_GEMM_DEFAULT));
  return true;
}

bool Blas::MultiplyFused(const Gemm& gemm, const GemmEpilogue& epilogue) {
  // There is no preference by which to admit to these being less aligned.
  for (const void* address : {epilogue.bias, epilogue.before}) {
    if (reinterpret_cast<uintptr_t>(address) % 256 != 0) return false;
  }
  const auto describe = [](const Gemm::Matrix& matrix) {
    return Key::Matrix{matrix.type, matrix.pitch, matrix.op, AlignmentOf(matrix)};
  };
  const Key key{gemm.m,           gemm.n,           gemm.k,       describe(gemm.a),
                describe(gemm.b), describe(gemm.c), epilogue.kind};

  const Queue::Turn turn(*context_.queue);
  auto found = plans_.find(key);
  if (found == plans_.end()) {
    std::optional<FusedPlan> made = Plan(key, epilogue);
    if (made && (epilogue.kind & CUBLASLT_EPILOGUE_RELU) != 0 && !KeepsNan(*made, gemm, epilogue))
      made.reset();
    found = plans_.emplace(key, std::move(made)).first;
  }
  std::optional<FusedPlan>& plan = found->second;
  if (plan && !Run(*plan, gemm, epilogue)) plan.reset();
  return plan.has_value();
}

bool Blas::Run(const FusedPlan& plan, const Gemm& gemm, const GemmEpilogue& epilogue) const {
  const Queue::Turn turn(*context_.queue);
  SetAddresses(plan.operation.get(), epilogue);
  const cublasStatus_t status =
      cublasLtMatmul(fused_.get(), plan.operation.get(), &kOne, gemm.a.data, plan.a.get(),
                     gemm.b.data, plan.b.get(), gemm.adds ? &kOne : &kZero, gemm.c.data,
                     plan.c.get(), gemm.c.data, plan.c.get(), &plan.choice.algo,
                     context_.scratch.get(), plan.choice.workspaceSize, turn.stream());
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;  // The heuristics do not see it all.
  CheckProduct(status);
  return true;
}

// A ReLU that turns NaN into 0 would hide that a run has diverged, and cuBLASLt does not say what
// its own does. So each kernel is tried once, adding its product to a matrix of NaN.
bool Blas::KeepsNan(const FusedPlan& plan, Gemm gemm, const GemmEpilogue& epilogue) const {
  const auto check = [](cudaError_t status) { Check(status, "trying a matrix product"); };
  const Queue::Turn turn(*context_.queue);
  cudaStream_t stream = turn.LiveStream("making a plan");
  const size_t bytes = PitchBytes(gemm.c) * gemm.n;
  const Block result(context_.pool, bytes);
  check(cudaMemsetAsync(result.get(), 0xFF, bytes, stream));
  gemm.c.data = result.get();
  gemm.adds = true;
  if (!Run(plan, gemm, epilogue)) return false;
  uint32_t first = 0;
  check(
      cudaMemcpyAsync(&first, result.get(), ElementBytes(gemm.c), cudaMemcpyDeviceToHost, stream));
  context_.queue->Synchronize();
  return first != 0;
}

std::optional<Blas::FusedPlan> Blas::Plan(const Key& key, const GemmEpilogue& epilogue) const {
  cublasLtMatmulDesc_t operation = nullptr;
  CheckDescription(cublasLtMatmulDescCreate(&operation, ComputeType(key.a.type), CUDA_R_32F));
  FusedPlan plan{.operation = decltype(FusedPlan::operation)(operation)};
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSA, key.a.op);
  Set(operation, CUBLASLT_MATMUL_DESC_TRANSB, key.b.op);
  Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, key.epilogue);
  SetAddresses(operation, epilogue);
  if (epilogue.before != nullptr)
    Set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{key.c.pitch});

  // A layout describes a matrix as it is stored, before its op.
  const auto layout = [](const Key::Matrix& matrix, int rows, int columns) {
    if (matrix.op == CUBLAS_OP_T) std::swap(rows, columns);
    cublasLtMatrixLayout_t made = nullptr;
    CheckDescription(cublasLtMatrixLayoutCreate(&made, matrix.type, rows, columns, matrix.pitch));
    return Layout(made);
  };
  plan.a = layout(key.a, key.m, key.k);
  plan.b = layout(key.b, key.k, key.n);
  plan.c = layout(key.c, key.m, key.n);

  cublasLtMatmulPreference_t preference = nullptr;
  CheckDescription(cublasLtMatmulPreferenceCreate(&preference));
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  Set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{Context::kScratchBytes});
  // The other ways to split a sum add its parts in the output's type.
  Set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, key.a.alignment);
  Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, key.b.alignment);
  Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, key.c.alignment);
  Set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, key.c.alignment);

  int results = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      fused_.get(), operation, plan.a.get(), plan.b.get(), plan.c.get(), plan.c.get(), preference,
      1, &plan.choice, &results);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return std::nullopt;
  CheckBlas(status, "choosing a kernel");
  if (results == 0) return std::nullopt;
  return plan;
}

}  // namespace singa::cuda
