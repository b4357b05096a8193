#include <cublasLt.h>
#include <cublas_v2.h>

#include <cmath>
#include <cstdint>

#include "simulator/tests/fixture.h"

namespace singa::simulator {
namespace {

constexpr cublasOperation_t kN = CUBLAS_OP_N;
constexpr cublasOperation_t kT = CUBLAS_OP_T;
constexpr float kOne = 1;
constexpr float kZero = 0;

/// By rows, A is [1 3 5; 2 4 6] and B is [1 0; -1 1; 0 2], so A B is [-2 13; -2 16].
class GemmTest : public SimulatorTest {
 protected:
  GemmTest() {
    EXPECT_OK(cublasCreate(&handle));
    EXPECT_OK(cublasSetStream(handle, stream));
  }
  ~GemmTest() override { EXPECT_OK(cublasDestroy(handle)); }

  cublasStatus_t Multiply(int lda = 2) const {
    return cublasGemmEx(handle, kN, kN, 2, 2, 3, &kOne, a, CUDA_R_32F, lda, b, CUDA_R_32F, 3,
                        &kZero, c, CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  }

  cublasStatus_t Dot(const void* x, cudaDataType x_type, const void* y, cudaDataType y_type, int k,
                     cublasComputeType_t compute = CUBLAS_COMPUTE_32F) const {
    return cublasGemmEx(handle, kT, kN, 1, 1, k, &kOne, x, x_type, k, y, y_type, k, &kZero, c,
                        CUDA_R_32F, 1, compute, CUBLAS_GEMM_DEFAULT);
  }

  cublasHandle_t handle = nullptr;
  float* a = Upload({1, 2, 3, 4, 5, 6});
  float* b = Upload({1, -1, 0, 0, 1, 2});
  float* c = Fresh(4);
};

TEST_F(GemmTest, MultipliesWithoutReadingC) {
  EXPECT_OK(Multiply());
  EXPECT_EQ(Download(c, 4), (Floats{-2, -2, 13, 16}));
  SetKnob("FAULT", "wrong_gemm");
  EXPECT_OK(Multiply());
  EXPECT_FLOAT_EQ(Download(c, 4)[3], 16.8F);
}

TEST_F(GemmTest, TransposesScalesAndKeepsPadding) {
  const float alpha = 2;
  float* padded = Upload({1, 1, 99, 1, 1, 99});
  // B^T A^T is the transpose of A B.
  EXPECT_OK(cublasGemmEx(handle, kT, kT, 2, 2, 3, &alpha, b, CUDA_R_32F, 3, a, CUDA_R_32F, 2, &kOne,
                         padded, CUDA_R_32F, 3, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT_EQ(Download(padded, 6), (Floats{-3, 27, 99, -3, 33, 99}));
}

TEST_F(GemmTest, FollowsTypes) {
  EXPECT_OK(Dot(a, CUDA_R_32F, a, CUDA_R_32F, 6));
  EXPECT_EQ(Download(c, 1)[0], 91);
  const float* fine = Upload({1 + 0x1p-10F + 0x1p-12F});
  EXPECT_OK(Dot(fine, CUDA_R_32F, a, CUDA_R_32F, 1));
  EXPECT_EQ(Download(c, 1)[0], 1 + 0x1p-10F + 0x1p-12F);
  EXPECT_OK(Dot(fine, CUDA_R_32F, a, CUDA_R_32F, 1, CUBLAS_COMPUTE_32F_FAST_TF32));
  EXPECT_EQ(Download(c, 1)[0], 1 + 0x1p-10F);
  const auto* halves = Upload<uint16_t>({0x3FC0, 0x4000});  // 1.5 and 2 in bf16.
  EXPECT_OK(Dot(halves, CUDA_R_16BF, halves, CUDA_R_16BF, 2));
  EXPECT_EQ(Download(c, 1)[0], 6.25);
  EXPECT_REFUSED(Dot(halves, CUDA_R_16BF, a, CUDA_R_32F, 2), CUBLAS_STATUS_NOT_SUPPORTED, "types");
  EXPECT_REFUSED(Dot(halves, CUDA_R_16BF, halves, CUDA_R_16BF, 2, CUBLAS_COMPUTE_32F_FAST_TF32),
                 CUBLAS_STATUS_NOT_SUPPORTED, "types");
}

TEST_F(GemmTest, RefusesBadLayouts) {
  EXPECT_REFUSED(Multiply(1), CUBLAS_STATUS_INVALID_VALUE, "its leading dimension is 1");
  EXPECT_REFUSED(Multiply(3), CUBLAS_STATUS_EXECUTION_FAILED, "A takes 32 bytes");
  c = a;
  EXPECT_REFUSED(Multiply(), CUBLAS_STATUS_INVALID_VALUE, "A overlaps the result");
}

TEST_F(GemmTest, CaptureNeedsAWorkspaceSetAfterTheStream) {
  float* workspace = Upload(Floats(64, 0));
  EXPECT_OK(cublasSetWorkspace(handle, workspace, 256));
  BeginCapture();
  EXPECT_OK(Multiply());
  EXPECT_OK(cudaGraphLaunch(EndCapture(), stream));
  EXPECT_EQ(Download(c, 4), (Floats{-2, -2, 13, 16}));
  EXPECT_TRUE(std::isnan(Download(workspace, 1)[0]));

  EXPECT_OK(cublasSetStream(handle, stream));
  BeginCapture();
  EXPECT_REFUSED(Multiply(), CUBLAS_STATUS_EXECUTION_FAILED, "no workspace");
  ExpectCaptureSpoilt();

  EXPECT_OK(cublasSetWorkspace(handle, workspace, 256));
  SetKnob("FAULT", "no_capture");
  BeginCapture();
  EXPECT_EQ(Multiply(), CUBLAS_STATUS_EXECUTION_FAILED);
  ExpectCaptureSpoilt();
}

class LtTest : public GemmTest {
 protected:
  LtTest() {
    EXPECT_OK(cublasLtCreate(&lt));
    EXPECT_OK(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    EXPECT_OK(cublasLtMatmulPreferenceInit(&preference));
    Shape(2, CUDA_R_32F);
  }
  ~LtTest() override { EXPECT_OK(cublasLtDestroy(lt)); }

  void Shape(int m, cudaDataType type) {
    EXPECT_OK(cublasLtMatrixLayoutInit(&a_layout, type, m, 3, m));
    EXPECT_OK(cublasLtMatrixLayoutInit(&b_layout, type, 3, 2, 3));
    EXPECT_OK(cublasLtMatrixLayoutInit(&c_layout, type, m, 2, m));
  }

  void Epilogue(cublasLtEpilogue_t epilogue, const void* bias) {
    EXPECT_OK(cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                             sizeof epilogue));
    EXPECT_OK(cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                             static_cast<const void*>(&bias), sizeof bias));
  }

  template <typename T>
  void Prefer(cublasLtMatmulPreferenceAttributes_t attribute, T value) {
    EXPECT_OK(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value));
  }

  int Search() {
    int found = -1;
    EXPECT_OK(cublasLtMatmulAlgoGetHeuristic(lt, &operation, &a_layout, &b_layout, &c_layout,
                                             &c_layout, &preference, 1, &choice, &found));
    return found;
  }

  cublasStatus_t Matmul(const void* x, const void* y, void* result) {
    return cublasLtMatmul(lt, &operation, &kOne, x, &a_layout, y, &b_layout, &kZero, result,
                          &c_layout, result, &c_layout, &choice.algo, nullptr, 0, stream);
  }

  cublasLtHandle_t lt = nullptr;
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatmulPreferenceOpaque_t preference{};
  cublasLtMatrixLayoutOpaque_t a_layout{}, b_layout{}, c_layout{};
  cublasLtMatmulHeuristicResult_t choice{};
};

TEST_F(LtTest, AddsTheBiasAlongRowsAndThenRectifies) {
  Epilogue(CUBLASLT_EPILOGUE_RELU_BIAS, Upload({1, 10}));
  ASSERT_EQ(Search(), 1);
  EXPECT_OK(Matmul(a, b, c));
  EXPECT_EQ(Download(c, 4), (Floats{0, 8, 14, 26}));
}

TEST_F(LtTest, Bf16ResultTakesABf16BiasAndRoundsToEven) {
  using Halves = std::vector<uint16_t>;
  Shape(2, CUDA_R_16BF);
  Epilogue(CUBLASLT_EPILOGUE_BIAS, Upload(Halves{0x4380, 0x3F80}));  // 256 and 1.
  ASSERT_EQ(Search(), 1);
  const auto* ones = Upload(Halves(6, 0x3F80));
  auto* result = Fresh<uint16_t>(4);
  EXPECT_OK(Matmul(ones, ones, result));
  EXPECT_EQ(Download(result, 4), (Halves{0x4382, 0x4080, 0x4382, 0x4080}));  // 260 and 4.
}

TEST_F(LtTest, HoldsTheCallerToWhatTheHeuristicWasTold) {
  float* offset = Fresh(5) + 1;
  ASSERT_EQ(Search(), 1);
  EXPECT_REFUSED(Matmul(a, b, offset), CUBLAS_STATUS_NOT_SUPPORTED, "256-byte alignment");
  Prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t{4});
  Prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t{4});
  ASSERT_EQ(Search(), 1);
  EXPECT_OK(Matmul(a, b, offset));
  Epilogue(CUBLASLT_EPILOGUE_BIAS, a);
  EXPECT_REFUSED(Matmul(a, b, c), CUBLAS_STATUS_NOT_SUPPORTED, "not found for this problem");
  ASSERT_EQ(Search(), 1);
  Epilogue(CUBLASLT_EPILOGUE_BIAS, a + 1);
  EXPECT_REFUSED(Matmul(a, b, c), CUBLAS_STATUS_NOT_SUPPORTED, "the bias at");
  Prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{1024});
  ASSERT_EQ(Search(), 1);
  EXPECT_REFUSED(Matmul(a, b, c), CUBLAS_STATUS_INVALID_VALUE, "a workspace of 1024 bytes");
}

TEST_F(LtTest, HeuristicMayFindNothing) {
  Shape(5, CUDA_R_32F);
  EXPECT_EQ(Search(), 1);
  Epilogue(CUBLASLT_EPILOGUE_RELU, nullptr);
  EXPECT_EQ(Search(), 0);
  Shape(2, CUDA_R_32F);
  SetKnob("FAULT", "no_heuristics");
  EXPECT_EQ(Search(), 0);
}

}  // namespace
}  // namespace singa::simulator
