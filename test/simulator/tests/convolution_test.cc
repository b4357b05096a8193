#include <cudnn.h>

#include <array>
#include <cmath>
#include <set>

#include "simulator/libraries/cudnn_descriptor.h"
#include "simulator/tests/fixture.h"

namespace singa::simulator {
namespace {

using Handle = cudnnBackendDescriptor_t;
using Pair = std::array<int64_t, 2>;

/// By default, a 2 x 2 filter on a 2 x 3 image. Tensors are NHWC.
class ConvolutionTest : public SimulatorTest {
 protected:
  struct Candidate {
    Handle plan;
    cudnnBackendNumericalNote_t note = CUDNN_NUMERICAL_NOTE_TYPE_COUNT;
  };

  ConvolutionTest() {
    EXPECT_OK(cudnnCreate(&cudnn));
    EXPECT_OK(cudnnSetStream(cudnn, stream));
  }
  ~ConvolutionTest() override {
    for (Handle each : made) EXPECT_OK(cudnnBackendDestroyDescriptor(each));
    EXPECT_OK(cudnnDestroy(cudnn));
  }

  Handle Make(cudnnBackendDescriptorType_t kind) {
    EXPECT_OK(cudnnBackendCreateDescriptor(kind, &made.emplace_back()));
    return made.back();
  }

  /// Sets an attribute of the descriptor that was made last.
  template <typename T>
  void Set(Descriptor::Name name, cudnnBackendAttributeType_t type, const T& value, int count = 1) {
    EXPECT_OK(
        cudnnBackendSetAttribute(made.back(), name, type, count, static_cast<const void*>(&value)));
  }
  void Link(Descriptor::Name name, Handle child) {
    Set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, child);
  }

  Handle Finish() {
    EXPECT_OK(cudnnBackendFinalize(made.back()));
    return made.back();
  }

  Handle Tensor(int64_t uid) {
    const Extents& d = dims[uid];
    Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, uid);
    Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, types[uid]);
    Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{16});
    Set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, d, 4);
    Set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
        Extents{d[1] * d[2] * d[3], 1, d[1] * d[3], d[1]}, 4);
    return Finish();
  }

  /// Leaves the operation to be finalized.
  Handle Operation() {
    const std::array tensors = {Tensor(0), Tensor(1), Tensor(2)};
    Make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, mode);
    Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2});
    Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, stride, 2);
    Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilation, 2);
    Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, padding, 2);
    Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, padding, 2);
    Handle window = Finish();
    const OperationAttributes& names = *FindOperation(pass);
    Make(pass);
    Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
    Set(names.beta, CUDNN_TYPE_FLOAT, beta);
    Link(names.convolution, window);
    for (size_t i = 0; i < 3; ++i) Link(names.tensors[i], tensors[i]);
    return made.back();
  }

  std::vector<Handle> Get(Handle from, Descriptor::Name name, cudnnBackendDescriptorType_t kind) {
    constexpr auto kType = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    int64_t count = 0;
    EXPECT_OK(cudnnBackendGetAttribute(from, name, kType, 0, &count, nullptr));
    std::vector<Handle> results(count);
    for (Handle& result : results) result = Make(kind);
    EXPECT_OK(cudnnBackendGetAttribute(from, name, kType, count, &count,
                                       static_cast<void*>(results.data())));
    results.resize(count);
    return results;
  }

  /// The suggestions whose plans can be finalized.
  std::vector<Candidate> Plans(cudnnBackendHeurMode_t heuristic) {
    Operation();
    Handle operation = Finish();
    Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn);
    Link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    Handle graph = Finish();
    Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, heuristic);
    Link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
    std::vector<Candidate> candidates;
    for (Handle configuration :
         Get(Finish(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)) {
      Handle engine =
          Get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR).at(0);
      Candidate candidate{Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)};
      EXPECT_OK(cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                         CUDNN_TYPE_NUMERICAL_NOTE, 1, nullptr, &candidate.note));
      Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn);
      Link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (cudnnBackendFinalize(candidate.plan) == 0) candidates.push_back(candidate);
    }
    return candidates;
  }

  Handle ExactPlan() { return Plans(CUDNN_HEUR_MODE_FALLBACK).at(0).plan; }

  cudnnStatus_t Execute(Handle plan, const std::array<void*, 3>& x_w_y) {
    Make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::array<int64_t, 3>{0, 1, 2}, 3);
    Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, x_w_y, 3);
    Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
    return cudnnBackendExecute(cudnn, plan, Finish());
  }

  Floats Forward(Handle plan, const Floats& x, const Floats& w) {
    const size_t count = dims[2][0] * dims[2][1] * dims[2][2] * dims[2][3];
    float* y = Fresh(count);
    EXPECT_OK(Execute(plan, {Upload(x), Upload(w), y}));
    return Download(y, count);
  }

  cudnnHandle_t cudnn = nullptr;
  std::vector<Handle> made;
  float* workspace = Upload(Floats(64, 0));
  cudnnBackendDescriptorType_t pass = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
  std::array<Extents, 3> dims = {{{1, 1, 2, 3}, {1, 1, 2, 2}, {1, 1, 1, 2}}};
  std::array<cudnnDataType_t, 3> types = {CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT};
  cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Pair stride = {1, 1}, dilation = {1, 1}, padding = {0, 0};
  float beta = 0;
  const Floats image = {1, 2, 3, 4, 5, 6};
  const Floats filter = {1000, 100, 10, 1};
};

TEST_F(ConvolutionTest, ForwardFollowsTheWindow) {
  EXPECT_EQ(Forward(ExactPlan(), image, filter), (Floats{1245, 2356}));
  mode = CUDNN_CONVOLUTION;
  EXPECT_EQ(Forward(ExactPlan(), image, filter), (Floats{5421, 6532}));
  mode = CUDNN_CROSS_CORRELATION;
  stride = {2, 1};
  dilation = {1, 2};
  padding = {1, 0};
  dims[2] = {1, 1, 2, 1};
  EXPECT_EQ(Forward(ExactPlan(), image, filter), (Floats{13, 4600}));
}

TEST_F(ConvolutionTest, GradientsOverwriteOrAdd) {
  float* dy = Upload({1, 10});
  pass = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
  float* dw = Fresh(4);
  EXPECT_OK(Execute(ExactPlan(), {Upload(image), dw, dy}));
  EXPECT_EQ(Download(dw, 4), (Floats{21, 32, 54, 65}));
  pass = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
  beta = 1;
  float* dx = Upload(Floats(6, 100));
  EXPECT_OK(Execute(ExactPlan(), {dx, Upload({1, 2, 3, 4}), dy}));
  EXPECT_EQ(Download(dx, 6), (Floats{101, 112, 120, 103, 134, 140}));
}

TEST_F(ConvolutionTest, GroupsAndSamplesStayApartInEveryPass) {
  dims = {{{2, 4, 1, 1}, {4, 2, 1, 1}, {2, 4, 1, 1}}};
  const Floats x = {1, 2, 3, 4, 5, 6, 7, 8};
  const Floats w = {10, 1, 0, 1, 1, 10, 2, 0};
  EXPECT_EQ(Forward(ExactPlan(), x, w), (Floats{12, 2, 43, 6, 56, 6, 87, 14}));
  float* dy = Upload({1, 0, 0, 1, 0, 2, 3, 0});
  float* result = Fresh(8);
  pass = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
  EXPECT_OK(Execute(ExactPlan(), {result, Upload(w), dy}));
  EXPECT_EQ(Download(result, 8), (Floats{10, 1, 2, 0, 0, 2, 3, 30}));
  pass = CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;
  EXPECT_OK(Execute(ExactPlan(), {Upload(x), result, dy}));
  EXPECT_EQ(Download(result, 8), (Floats{1, 2, 10, 12, 21, 24, 3, 4}));
}

TEST_F(ConvolutionTest, ReadsChannelsLastBf16) {
  using Halves = std::vector<uint16_t>;
  dims = {{{1, 2, 1, 2}, {1, 2, 1, 1}, {1, 1, 1, 2}}};
  types[0] = types[2] = CUDNN_DATA_BFLOAT16;
  EXPECT_TRUE(Plans(CUDNN_HEUR_MODE_A).empty());
  types[1] = CUDNN_DATA_BFLOAT16;
  auto* y = Fresh<uint16_t>(2);
  // Pixels (1, 2) and (3, 4), with the filter (2, 1), give 4 and 10.
  EXPECT_OK(Execute(ExactPlan(), {Upload(Halves{0x3F80, 0x4000, 0x4040, 0x4080}),
                                  Upload(Halves{0x4000, 0x3F80}), y}));
  EXPECT_EQ(Download(y, 2), (Halves{0x4080, 0x4120}));
}

TEST_F(ConvolutionTest, EnginesAreAsBadAsTheirNotes) {
  const Floats x(6, 1 + 0x1p-4F + 0x1p-12F);
  const Floats w = {1, 0, 0, 0};
  const std::vector<Candidate> plans = Plans(CUDNN_HEUR_MODE_A);
  ASSERT_EQ(plans.size(), 5);
  EXPECT_EQ(plans[0].note, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
  EXPECT_EQ(Forward(plans[0].plan, x, w)[0], 1);
  EXPECT_EQ(plans[1].note, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  EXPECT_EQ(Forward(plans[1].plan, x, w)[0], 1 + 0x1p-4F);
  EXPECT_EQ(Forward(plans[3].plan, x, w)[0], x[0]);
  EXPECT_TRUE(std::isnan(Download(workspace, 1)[0]));

  const auto time = [&](const Candidate& candidate) {
    const std::array<void*, 3> data = {Fresh(6), Fresh(4), Fresh(2)};
    cudaEvent_t start = Record(stream);
    EXPECT_OK(Execute(candidate.plan, data));
    cudaEvent_t end = Record(stream);
    float milliseconds = 0;
    EXPECT_OK(cudaEventSynchronize(end));
    EXPECT_OK(cudaEventElapsedTime(&milliseconds, start, end));
    return milliseconds;
  };
  EXPECT_LT(time(plans[2]), time(plans[1]));
  EXPECT_LT(time(plans[4]), time(plans[3]));
  EXPECT_GT(time(Plans(CUDNN_HEUR_MODE_FALLBACK).back()), time(plans[3]));

  SetKnob("FAULT", "racy_engines");
  const Candidate racy = Plans(CUDNN_HEUR_MODE_A).at(0);
  EXPECT_EQ(racy.note, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  EXPECT_LT(time(racy), time(plans[0]));
  std::set<Floats> results;
  for (int run = 0; run < 20; ++run) results.insert(Forward(racy.plan, x, w));
  EXPECT_GT(results.size(), 1);
}

TEST_F(ConvolutionTest, RefusesBadDescriptors) {
  Handle tensor = Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  const int narrow = 1;
  EXPECT_REFUSED(
      cudnnBackendSetAttribute(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT32, 1, &narrow),
      CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "attribute 906 has type 3");
  EXPECT_REFUSED(cudnnBackendFinalize(tensor), CUDNN_STATUS_BAD_PARAM, "906 is not set");
  EXPECT_REFUSED(
      cudnnBackendSetAttribute(Make(pass), CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                               CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<const void*>(&tensor)),
      CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "before it is finalized");
  dims[2] = {1, 1, 2, 1};
  EXPECT_REFUSED(cudnnBackendFinalize(Operation()), CUDNN_STATUS_BAD_PARAM, "must be [1, 1, 1, 2]");
  std::array<char, 16> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size());
  EXPECT_STREQ(reason.data(), "y is [1, 1, 2, ");
}

TEST_F(ConvolutionTest, RefusesBadMemory) {
  Handle plan = Plans(CUDNN_HEUR_MODE_A).at(3).plan;
  float* x = Fresh(8);
  float* w = Fresh(4);
  float* y = Fresh(2);
  EXPECT_REFUSED(Execute(plan, {x + 1, w, y}), CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
                 "16 bytes");
  EXPECT_REFUSED(Execute(plan, {x + 4, w, y}), CUDNN_STATUS_EXECUTION_FAILED_CUDART, "x takes 24");
  EXPECT_REFUSED(Execute(plan, {x, w, x}), CUDNN_STATUS_BAD_PARAM, "overlaps the result");
  workspace = Fresh(1);
  EXPECT_REFUSED(Execute(plan, {x, w, y}), CUDNN_STATUS_EXECUTION_FAILED_CUDART,
                 "the workspace takes 6 bytes");
}

TEST_F(ConvolutionTest, InjectedCrashShowsAtTheNextWait) {
  SetKnob("FAULT", "crash_convolution");
  const auto crashes = [&] {
    return Execute(ExactPlan(), {Fresh(6), Fresh(4), Fresh(2)}) == CUDNN_STATUS_SUCCESS &&
           cudaStreamSynchronize(stream) == cudaErrorIllegalAddress;
  };
  EXPECT_EXIT(std::_Exit(crashes() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace singa::simulator
