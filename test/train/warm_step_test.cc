// A warm training step makes no plan and allocates nothing. To see the heap, this file replaces
// operator new for the whole test program.

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <string_view>
#include <thread>

#include "net/harness.h"
#include "ops/runtime/plan.h"
#include "singa/ops/ops.h"
#include "singa/record.pb.h"
#include "support/files.h"
#include "support/scripted_layer.h"

namespace {

std::atomic<bool> counting = false;
std::atomic<size_t> our_allocations = 0;

bool IsIn(const void* code, std::initializer_list<std::string_view> libraries) {
  Dl_info info{};
  if (dladdr(code, &info) == 0) return false;
  return std::ranges::any_of(libraries, [&](std::string_view library) {
    return std::string_view(info.dli_fname).find(library) != std::string_view::npos;
  });
}

/// Blames the first frame, from `caller` outwards, that is not in the language's own libraries.
bool IsVendorsAllocation(void* caller) {
  std::array<void*, 16> frames{};
  void** const end = frames.data() + backtrace(frames.data(), frames.size());
  void** const culprit = std::find_if(std::find(frames.data(), end, caller), end, [](void* frame) {
    return !IsIn(frame, {"/libstdc++.", "/libc."});
  });
  return culprit != end && IsIn(*culprit, {"/libdnnl", "/libgomp", "/libcu", "/libsimulated_cuda"});
}

void* Allocate(size_t size, size_t alignment, void* caller) {
  if (counting && !IsVendorsAllocation(caller)) ++our_allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, std::max(alignment, sizeof(void*)), std::max<size_t>(size, 1)) != 0) {
    throw std::bad_alloc();
  }
  return memory;
}

}  // namespace

// The array and nothrow forms call these.
void* operator new(size_t size) {
  return Allocate(size, __STDCPP_DEFAULT_NEW_ALIGNMENT__, __builtin_return_address(0));
}
void* operator new(size_t size, std::align_val_t alignment) {
  return Allocate(size, static_cast<size_t>(alignment), __builtin_return_address(0));
}
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the library's are reserved.
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace singa::test {
namespace {

constexpr const char* kEveryLayer = R"(
    layer { type: kConvolution convolution_conf { num_filters: 8 pad: 1 } }
    layer { type: kReLU }
    layer { residual: true
      layer { type: kConvolution convolution_conf { num_filters: 8 pad: 1 groups: 2 } }
      layer { type: kBatchNorm } }
    layer { type: kReLU }
    layer { type: kLRN }
    layer { type: kPooling }
    layer { name: "halves" type: kSlice slice_conf { slice_dim: 1 num_slices: 2 } }
    layer { name: "left" type: kGELU srclayers: "halves" }
    layer { name: "right" type: kSigmoid srclayers: "halves" }
    layer { name: "product" type: kMultiply srclayers: ["left", "right"] }
    layer { name: "sum" type: kAdd srclayers: ["left", "right"] }
    layer { type: kConcate srclayers: ["product", "sum"] concate_conf { concate_dim: 1 } }
    layer { type: kPooling pooling_conf { pool: AVG kernel: 2 stride: 1 } }
    layer { type: kLeakyReLU } layer { type: kTanh } layer { type: kSTanh } layer { type: kSiLU }
    layer { type: kDropout }
    layer { type: kReshape reshape_conf { shape: [2, -1] } }
    layer { type: kFlatten }
    layer { type: kInnerProduct innerproduct_conf { num_output: 3 } }
    layer { type: kSoftmaxLoss }
    layer { type: kAccuracy }
    layer { type: kSoftmax }
    layer { type: kInnerProduct innerproduct_conf { num_output: 1 } }
    layer { type: kEuclideanLoss })";

struct Costs {
  size_t plans, pool_requests, heap_allocations;
};

class WarmStepTest : public DeviceTest {
 protected:
  Costs Measure(const std::string& layers, int steps) const {
    const auto* const pool = &dynamic_cast<const CachingMemPool&>(device()->pool());
    Trainer trainer(R"(train_steps: 100 warmup_steps: 5 updater {
        type: kAdamW accumulate: 2 clip_norm: 1 learning_rate { type: kCosine } })",
                    layers, device());
    trainer.Train(4);  // By then a GPU has recorded, and a user's layer has its temporaries.
    const Costs before{ops::Plan::made(), pool->stats().requests, our_allocations};
    counting = true;
    for (int step = 0; step < steps; ++step) trainer.Step();
    counting = false;
    return {ops::Plan::made() - before.plans, pool->stats().requests - before.pool_requests,
            our_allocations - before.heap_allocations};
  }

  void ExpectFree(const std::string& input) const {
    // More steps than the loader reads ahead, so that its thread works while this counts.
    const Costs costs = Measure(input + kEveryLayer, 70);
    EXPECT_EQ(costs.plans, 0U);
    EXPECT_EQ(costs.pool_requests, 0U);
    EXPECT_EQ(costs.heap_allocations, 0U);
  }

  void TearDown() override { counting = false; }
};
SINGA_ON_EVERY_DEVICE(WarmStepTest);

TEST_P(WarmStepTest, CostsNothingOnRandomInput) { ExpectFree(RandomInput(4, {2, 8, 8})); }

TEST_P(WarmStepTest, CostsNothingOnIdxInput) {
  const IdxData data({{5, 8, 8}, RandomValues(320, "images")}, {0, 1, 2, 1, 0});
  ExpectFree(data.Input(4));
}

TEST_P(WarmStepTest, CostsNothingOnShuffledRecords) {
  for (const bool floats : {false, true}) {
    Strings records;
    for (int row = 0; row < 30; ++row) {
      RecordProto record;
      record.set_label(row % 3);
      if (floats) {
        record.mutable_data()->Resize(128, static_cast<float>(row));
      } else {
        record.set_pixel(std::string(128, static_cast<char>(row)));
      }
      records.push_back(record.SerializeAsString());
    }
    const TempFile file(Kv(records));
    ExpectFree("layer { type: kRecordInput store_conf { batchsize: 4 shape: [2, 8, 8] path: '" +
               file.path() + "' } }");
  }
}

TEST_P(WarmStepTest, CostsNothingOnText) {
  const TempFile text("Any text of a few windows will do for this.");
  const Costs costs =
      Measure("layer { type: kTextInput text_conf { length: 4 } store_conf { batchsize: 2 path: '" +
                  text.path() + R"(' } }
      layer { type: kEmbedding embedding_conf { feature_dim: 4 } } layer { type: kPositionEmbedding }
      layer { type: kLayerNorm } layer { type: kAttention }
      layer { type: kLSTM recurrent_conf { hidden_size: 3 num_layers: 2 carry_state: true } }
      layer { type: kDense } layer { type: kSoftmaxLoss })",
              5);
  EXPECT_EQ(costs.pool_requests, 0U);
  EXPECT_EQ(costs.heap_allocations, 0U);
}

TEST_P(WarmStepTest, CostsNothingWithAUsersLayerAndItsDerivedGradient) {
  const std::string layer = ScriptedLayer::Describe({[](ScriptedLayer& self) {
    Store(self.input() / Sqrt(Mean(Pow(self.input(), 2), 1) + 1e-6), {self.output()});
  }});
  ExpectFree(RandomInput(4, {2, 8, 8}) + "layer { type: kBatchNorm } layer {" + layer + "}");
}

TEST_P(WarmStepTest, TheCountersCatchALayerThatAllocates) {
  const std::string layer = ScriptedLayer::Describe({[](ScriptedLayer& self) {
    Tensor::Empty({1}, self.device());
    Store(self.input(), {self.output()});
  }});
  const Costs costs = Measure(RandomInput(4, {5}) + "layer { type: kBatchNorm } layer {" + layer +
                                  "} layer { type: kSoftmaxLoss }",
                              1);
  EXPECT_EQ(costs.pool_requests, 2U);  // One for each batch.
  EXPECT_GE(costs.heap_allocations, 2U);
}

TEST_P(WarmStepTest, TheCountersCatchAPlanAndAnotherThreadsAllocation) {
  const size_t plans = ops::Plan::made();
  Build(Source("x", {2, 3}) + "layer { type: kBatchNorm }");
  EXPECT_EQ(ops::Plan::made(), plans + 1);

  const size_t before = our_allocations;
  std::string text;
  std::thread([&] {
    counting = true;
    text.reserve(1000);  // From within the standard library.
    counting = false;
  }).join();
  EXPECT_EQ(our_allocations, before + 1);
}

}  // namespace
}  // namespace singa::test
