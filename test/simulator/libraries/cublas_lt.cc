// cuBLASLt's handle, heuristic and product. The descriptors are the real library's.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <string>

#include "simulator/device.h"
#include "simulator/knobs.h"
#include "simulator/libraries/gemm.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

using Devices = Handles<cublasLtHandle_t, int, CUBLAS_STATUS_NOT_INITIALIZED>;

/// What the simulator keeps in a cublasLtMatmulAlgo_t.
struct Algorithm {
  uint64_t problem;
  uint64_t workspace_bytes = 0;
  std::array<uint64_t, 5> alignments = {256, 256, 256, 256, 16};  ///< A, B, C, D and the bias.
  uint64_t unused = 0;
};

template <typename T, typename Getter, typename Descriptor, typename Attribute>
T Read(Getter getter, Descriptor descriptor, Attribute attribute) {
  T value;
  size_t written = 0;
  Require(descriptor != nullptr, kInvalid, "a descriptor is null");
  // NOLINTNEXTLINE(bugprone-multi-level-implicit-pointer-conversion,bugprone-sizeof-expression)
  const cublasStatus_t status = getter(descriptor, attribute, &value, sizeof value, &written);
  Require(status == CUBLAS_STATUS_SUCCESS, status, "attribute {} is unreadable", int{attribute});
  return value;
}

template <typename T>
T Read(cublasLtMatmulDesc_t descriptor, cublasLtMatmulDescAttributes_t attribute) {
  return Read<T>(cublasLtMatmulDescGetAttribute, descriptor, attribute);
}

template <typename T>
T Read(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t attribute) {
  return Read<T>(cublasLtMatrixLayoutGetAttribute, layout, attribute);
}

template <typename T>
T Read(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t attribute) {
  return Read<T>(cublasLtMatmulPreferenceGetAttribute, preference, attribute);
}

Matrix ReadLayout(cublasLtMatrixLayout_t layout) {
  Require(Read<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL &&
              Read<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) == 1,
          kUnsupported, "batches, and orders other than by column, are not modelled");
  return {nullptr, Read<cudaDataType>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE),
          Read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
          Read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS),
          Read<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD)};
}

/// A checked product that lacks its scalars and its matrices' addresses.
struct Problem {
  Problem(cublasLtMatmulDesc_t operation, const std::array<cublasLtMatrixLayout_t, 4>& layouts)
      : gemm{.a = ReadLayout(layouts[0]),
             .b = ReadLayout(layouts[1]),
             .c = ReadLayout(layouts[2]),
             .d = ReadLayout(layouts[3]),
             .op_a = Read<cublasOperation_t>(operation, CUBLASLT_MATMUL_DESC_TRANSA),
             .op_b = Read<cublasOperation_t>(operation, CUBLASLT_MATMUL_DESC_TRANSB),
             .compute = Read<cublasComputeType_t>(operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE)},
        epilogue(Read<uint32_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE)) {
    CheckProblem(gemm);
    Require(Read<int32_t>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F, kUnsupported,
            "the scale type must be CUDA_R_32F");
    Require(Read<int32_t>(operation, CUBLASLT_MATMUL_DESC_TRANSC) == CUBLAS_OP_N, kUnsupported,
            "C cannot be transposed");
    Require(
        Read<int32_t>(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE) == CUBLASLT_POINTER_MODE_HOST,
        kUnsupported, "scalars on the device are not modelled");
    const uint32_t activation = biased() ? epilogue - CUBLASLT_EPILOGUE_BIAS : epilogue;
    const bool sums = epilogue == CUBLASLT_EPILOGUE_BGRADA || epilogue == CUBLASLT_EPILOGUE_BGRADB;
    gemm.relu = activation == CUBLASLT_EPILOGUE_RELU;
    gemm.gelu = activation == CUBLASLT_EPILOGUE_GELU || activation == CUBLASLT_EPILOGUE_GELU_AUX;
    Require(
        gemm.relu || gemm.gelu || sums || activation == 0 || epilogue == CUBLASLT_EPILOGUE_DEFAULT,
        kUnsupported, "the epilogue {} is not modelled", epilogue);
    if (activation == CUBLASLT_EPILOGUE_GELU_AUX) {
      gemm.before_gelu = Read<void*>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER);
      const auto leading = Read<int64_t>(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD);
      Require(gemm.before_gelu != nullptr && leading == gemm.d.leading && leading % 8 == 0,
              kInvalid,
              "GELU's input needs a pointer, and D's leading dimension as a multiple of 8");
    }
    if (!biased() && !sums) return;
    void* const bias = Read<void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
    if (sums) {
      Require(gemm.op_a == CUBLAS_OP_N && gemm.op_b == CUBLAS_OP_T, kUnsupported,
              "a bias's gradient needs a plain A and a transposed B");
      (epilogue == CUBLASLT_EPILOGUE_BGRADA ? gemm.sums_of_a : gemm.sums_of_b) = bias;
    } else {
      gemm.bias = bias;
    }
    const auto type = Read<int32_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
    Require(type == -1 || type == gemm.d.type, kUnsupported,
            "the bias has type {}, but must have D's, which is {}", type, int{gemm.d.type});
  }

  bool biased() const { return (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }

  /// The real heuristic may find nothing for a legal problem, so here that is common.
  bool HasAlgorithm() const {
    return InjectedFault() != Fault::kNoHeuristics &&
           (epilogue == CUBLASLT_EPILOGUE_DEFAULT || gemm.d.rows % 5 != 0);
  }

  uint64_t Fingerprint() const {
    std::string text =
        fmt::format("{} {} {} {}", int{gemm.op_a}, int{gemm.op_b}, int{gemm.compute}, epilogue);
    for (const Matrix& matrix : {gemm.a, gemm.b, gemm.c, gemm.d}) {
      text += fmt::format(" {} {} {} {}", int{matrix.type}, matrix.rows, matrix.columns,
                          matrix.leading);
    }
    return std::hash<std::string>{}(text);
  }

  Gemm gemm;
  uint32_t epilogue;
};

Algorithm Choose(const Problem& problem, cublasLtMatmulPreference_t preference) {
  const auto alignment = [&](cublasLtMatmulPreferenceAttributes_t attribute) {
    const auto bytes = Read<uint32_t>(preference, attribute);
    Require(std::has_single_bit(bytes), kInvalid, "the alignment {} is no power of two", bytes);
    return bytes;
  };
  return {problem.Fingerprint(),
          Read<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES),
          {alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
           alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
           alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
           alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
           // The bias has no preference: the heuristic goes by the pointer that it sees.
           uint64_t{1} << std::countr_zero(std::bit_cast<uintptr_t>(problem.gemm.bias) | 16)}};
}

void CheckFit(const Algorithm& algorithm, const Problem& problem, size_t workspace_bytes) {
  Require(algorithm.problem == problem.Fingerprint(), kUnsupported,
          "the algorithm was not found for this problem");
  Require(workspace_bytes >= algorithm.workspace_bytes, kInvalid,
          "the algorithm needs a workspace of {} bytes, but got {}", algorithm.workspace_bytes,
          workspace_bytes);
  const Gemm& gemm = problem.gemm;
  const std::array names = {"A", "B", "C", "D", "the bias"};
  const std::array pointers = {gemm.a.data, gemm.b.data, gemm.c.data, gemm.d.data, gemm.bias};
  for (size_t i = 0; i < names.size(); ++i) {
    Require(IsAligned(pointers[i], algorithm.alignments[i]), kUnsupported,
            "{} at {} lacks the {}-byte alignment that the heuristic was promised", names[i],
            pointers[i], algorithm.alignments[i]);
  }
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return ServeLibrary(__func__, CUBLAS_STATUS_NOT_INITIALIZED,
                      [&] { *handle = Global<Devices>().Add(DeviceToAllocateOn()); });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return ServeCublas(__func__, [&] {
    ForbidWhileCapturing();
    Global<Devices>().Remove(handle, "handle");
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  return ServeCublas(__func__, [&] {
    RequireCurrent(Global<Devices>().Get(handle, "handle"), "handle");
    Require(wanted > 0, kInvalid, "{} algorithms are asked for", wanted);
    const Problem problem(operation, {a, b, c, d});
    const Algorithm algorithm = Choose(problem, preference);
    std::fill_n(results, wanted, cublasLtMatmulHeuristicResult_t{.state = kUnsupported});
    *found = problem.HasAlgorithm() ? 1 : 0;
    if (*found == 0) return;
    results[0] = {std::bit_cast<cublasLtMatmulAlgo_t>(algorithm), algorithm.workspace_bytes,
                  CUBLAS_STATUS_SUCCESS, 1};
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  return ServeCublas(__func__, [&] {
    RequireCurrent(Global<Devices>().Get(handle, "handle"), "handle");
    Problem problem(operation, {a_layout, b_layout, c_layout, d_layout});
    Gemm& gemm = problem.gemm;
    gemm.a.data = a;
    gemm.b.data = b;
    gemm.c.data = c;
    gemm.d.data = d;
    gemm.alpha = ReadScalar("alpha", alpha);
    gemm.beta = ReadScalar("beta", beta);
    Require(!problem.biased() || gemm.bias != nullptr, kInvalid,
            "the epilogue has no bias pointer");
    Require(IsAligned(workspace, 256), kInvalid, "the workspace is not aligned to 256 bytes");
    // Given no algorithm, the library asks its heuristic with the default preferences.
    if (algorithm == nullptr && !problem.HasAlgorithm()) Fail(kUnsupported);
    CheckFit(algorithm == nullptr ? Algorithm{problem.Fingerprint()}
                                  : std::bit_cast<Algorithm>(*algorithm),
             problem, workspace_bytes);
    if (SubmitGemm(gemm, workspace, workspace_bytes, stream)) ++Count().lt_matmuls;
  });
}

}  // extern "C"
}  // namespace singa::simulator
