// Workers that share a batch must normalise it as one CPU plan normalises the whole.

#include <algorithm>
#include <barrier>

#include "backend/worker_group.h"
#include "core/bfloat16.h"
#include "ops/kernels/normalization.h"
#include "ops/runtime/queue.h"

namespace singa::test {
namespace {

/// Sums doubles through the host, between devices of any kind.
class HostReducer final : public ops::Reducer {
 public:
  struct Table {
    explicit Table(int workers) : terms(workers), barrier(workers) {}

    std::vector<Values> terms;
    std::barrier<> barrier;
  };

  HostReducer(Table& table, int worker) : table_(table), worker_(worker) {}
  HostReducer(const HostReducer&) = delete;
  HostReducer& operator=(const HostReducer&) = delete;
  ~HostReducer() override { table_.barrier.arrive_and_drop(); }

  void Sum(const Tensor& tensor) override {
    Values sums(tensor.size());
    table_.terms[worker_] = sums;
    tensor.Download(std::as_writable_bytes(std::span(table_.terms[worker_])));
    table_.barrier.arrive_and_wait();
    for (const Values& terms : table_.terms) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += terms.at(i);
    }
    table_.barrier.arrive_and_wait();
    tensor.Upload(std::as_bytes(std::span(sums)));
  }

 private:
  Table& table_;
  int worker_;
};

struct Case {
  int64_t channels;
  int64_t side;  ///< Of an image. 0 for [batch, channels].
  ops::BatchNormSpec spec = {};
  double mean = 0;
  bool batch_statistics = true;
  bool wants_dx = true;

  Shape ShapeOf(int64_t samples) const {
    return side == 0 ? Shape{samples, channels} : Shape{samples, channels, side, side};
  }
};

constexpr int64_t kSamples = 9;

/// Both passes over the samples [begin, end). The values are exact in bfloat16 if the case has it.
NamedValues Propagate(const Case& c, const std::shared_ptr<Device>& device, int64_t begin,
                      int64_t end, ops::Reducer* reducer, bool replay = false) {
  ops::BatchNormSpec spec = c.spec;
  spec.input = c.ShapeOf(end - begin);
  spec.reducer = reducer;
  spec.group_samples = kSamples;
  if (!device->asynchronous()) spec.dtype = DType::kFloat32;
  const auto share = [&](const std::string& name, double mean = 0) {
    const int64_t sample = c.ShapeOf(1).elements();
    Values values = RandomValues(kSamples * sample, name, mean - 1, mean + 1);
    if (c.spec.dtype == DType::kBFloat16) {
      for (double& value : values) value = FromBFloat16(ToBFloat16(static_cast<float>(value)));
    }
    const Layout layout = c.side == 0 ? Layout::kRowMajor : Layout::kChannelsLast;
    const Tensor tensor = Tensor::Empty(spec.input, device, spec.dtype, layout);
    Assign(tensor, {values.begin() + begin * sample, values.begin() + end * sample});
    return tensor;
  };
  const auto line = [&](const std::string& name) {
    const Tensor tensor = Tensor::Empty({c.channels}, device);
    Assign(tensor, RandomValues(c.channels, name, 0.5, 1));
    return tensor;
  };
  const auto bytes = [&](size_t size) {
    return Tensor::Empty({static_cast<int64_t>(size)}, device, DType::kUInt8);
  };
  const auto plan = ops::BatchNormPlan::Make(*device, spec);
  const Workspace workspace{bytes(plan->scratch_bytes()), bytes(plan->saved_bytes())};
  const ops::BatchNormParams params{line("weight"), line("bias"), line("mean"), line("variance")};
  const Tensor x = share("x", c.mean);
  const Tensor residual = spec.residual ? share("residual") : Tensor();
  const Tensor y = share("y");
  const Tensor dy = share("dy");
  const Tensor dx = share("dx");
  const Tensor dweight = line("dweight");
  const Tensor dbias = line("dbias");
  const auto work = [&] {
    plan->Forward(c.batch_statistics, x, residual, params, y, workspace);
    plan->Backward(c.batch_statistics, x, y, dy, c.wants_dx ? Sink{dx} : Sink{}, {dweight}, {dbias},
                   workspace);
  };
  replay ? ops::RecordedWork::Make(*device, work)->Replay() : work();
  return {{"y", Read(y)},
          {"dx", Read(dx)},
          {"dresidual", spec.residual ? Read(dy) : Values{}},
          {"dweight", Read(dweight)},
          {"dbias", Read(dbias)},
          {"mean", Read(params.running_mean)},
          {"variance", Read(params.running_variance)}};
}

/// The first worker gets a single sample.
int64_t FirstSampleOf(int worker, int workers) {
  return worker == workers ? kSamples : worker * worker;
}

class SharedBatchNormTest : public WorkerGroupTest {
 protected:
  void SetUp() override {
    WorkerGroupTest::SetUp();
    if (!IsSkipped() && gpus_alone()) group().Join();
  }

  static bool gpus_alone() { return GetParam().front() != "cpu"; }

  /// `tolerance` is for what is computed from x - mean.
  void ExpectOneBatch(const Case& c, double tolerance = 1e-5) {
    const NamedValues whole = Propagate(c, Device::Open({"cpu", 1}), 0, kSamples, nullptr);
    for (const bool replay : {false, true}) {
      if (replay && !gpus_alone()) continue;
      const std::vector<NamedValues> shares = Shares(c, replay);
      for (const char* name : {"y", "dx", "dresidual"}) {
        Values joined;
        for (const NamedValues& share : shares) {
          std::ranges::copy(share.at(name), std::back_inserter(joined));
        }
        // A result is rounded to bfloat16 once, as it is stored.
        const double rounding = c.spec.dtype == DType::kBFloat16 ? 0x1p-8 : 0;
        EXPECT_TRUE(Near(joined, whole.at(name), tolerance + rounding)) << name;
      }
      for (const char* name : {"dweight", "dbias"}) {
        Values sum(c.channels);
        for (const NamedValues& share : shares) {
          std::ranges::transform(sum, share.at(name), sum.begin(), std::plus());
        }
        EXPECT_TRUE(Near(sum, whole.at(name), tolerance)) << name;
      }
      for (const char* name : {"mean", "variance"}) {
        for (const NamedValues& share : shares) {
          EXPECT_TRUE(Near(share.at(name), whole.at(name), 1e-6)) << name;
          if (gpus_alone()) {
            EXPECT_EQ(share.at(name), shares[0].at(name)) << name;
          }
        }
      }
    }
  }

 private:
  std::vector<NamedValues> Shares(const Case& c, bool replay) {
    const int workers = group().size();
    std::vector<NamedValues> shares(workers);
    HostReducer::Table table(workers);
    group().Each([&](int worker) {
      HostReducer host(table, worker);
      ops::Reducer* reducer = &host;
      if (gpus_alone()) reducer = &group().reducer(worker);
      shares[worker] = Propagate(c, group().device(worker), FirstSampleOf(worker, workers),
                                 FirstSampleOf(worker + 1, workers), reducer, replay);
    });
    return shares;
  }
};

TEST_P(SharedBatchNormTest, Rows) { ExpectOneBatch({5, 0}); }

TEST_P(SharedBatchNormTest, ImagesInSeveralBands) { ExpectOneBatch({16, 9, {.relu = true}}); }

TEST_P(SharedBatchNormTest, ResidualAndRelu) {
  ExpectOneBatch({3, 3, {.momentum = 0.4F, .residual = true, .relu = true}});
}

TEST_P(SharedBatchNormTest, BFloat16) {
  ExpectOneBatch({8, 3, {.residual = true, .relu = true, .dtype = DType::kBFloat16}});
}

// The two means may be neighbouring floats, 2^-14 apart. Sums of x^2 in floats would leave nothing
// of the running variance, which is held to the usual tolerance.
TEST_P(SharedBatchNormTest, AMeanThatDwarfsTheSpread) {
  ExpectOneBatch({.channels = 4, .side = 3, .spec = {.momentum = 1}, .mean = 1000}, 0x1p-13);
}

TEST_P(SharedBatchNormTest, SumsOnlyWhatIsNeeded) {
  const bool counted = simulated() && gpus_alone();
  const int64_t before = counted ? SimulatorCounters().all_reduces : 0;
  ExpectOneBatch({.channels = 4, .side = 2, .wants_dx = false});
  ExpectOneBatch({.channels = 4, .side = 2, .batch_statistics = false});
  if (counted) {
    EXPECT_EQ(SimulatorCounters().all_reduces, before + 2 * group().size());
  }
}

INSTANTIATE_TEST_SUITE_P(On, SharedBatchNormTest,
                         testing::Values(Names{"cpu", "cpu"}, Names{"cpu", "cpu", "cpu"},
                                         Names{"simulated:0", "simulated:1"},
                                         Names{"simulated:0", "simulated:1", "simulated:2"},
                                         Names{"cpu", "simulated:0", "simulated:1"},
                                         Names{"cuda:0", "cuda:1"}, Names{"cpu", "cuda:0"}),
                         NameOfGroup);

}  // namespace
}  // namespace singa::test
