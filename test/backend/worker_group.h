#pragma once

// Workers on devices and threads of their own, for testing what they do together.

#include <chrono>
#include <future>

#include "net/harness.h"
#include "ops/runtime/reducer.h"

namespace singa::test {

class WorkerGroup {
 public:
  explicit WorkerGroup(const Names& names) {
    for (const std::string& name : names) devices_.push_back(Device::Open({name, 1}));
  }

  int size() const { return static_cast<int>(devices_.size()); }
  const std::shared_ptr<Device>& device(int worker) const { return devices_[worker]; }
  ops::Interconnect& interconnect(int worker) const {
    return *ops::Interconnect::Of(*devices_[worker]);
  }
  ops::DeviceReducer& reducer(int worker) const { return *reducers_[worker]; }

  void Join(double seconds = 60) {
    const std::string group = interconnect(0).NewGroup();
    std::vector<std::unique_ptr<ops::DeviceReducer>> joined(size());
    Each([&](int worker) {
      joined[worker] = interconnect(worker).Join(group, worker, size(), seconds, {});
    });
    reducers_ = std::move(joined);
  }
  void Leave(int worker) { reducers_[worker].reset(); }

  /// Calls `work` on a thread for each worker, and keeps watch meanwhile: a failure, or a hang,
  /// aborts all the sums. Then it throws the first worker's exception, if there is one.
  void Each(const std::function<void(int)>& work) const {
    using std::chrono::steady_clock;
    std::vector<std::future<void>> ends;
    ends.reserve(size());
    for (int worker = 0; worker < size(); ++worker) {
      ends.push_back(std::async(std::launch::async, [&, worker] { AbortIfFails(work, worker); }));
    }
    const steady_clock::time_point deadline = steady_clock::now() + std::chrono::seconds(90);
    for (const std::future<void>& end : ends) {
      while (end.wait_for(std::chrono::milliseconds(2)) != std::future_status::ready) {
        const bool late = steady_clock::now() > deadline;
        EXPECT_FALSE(late) << "the workers hang";
        if (late || Failed()) Abort();
      }
    }
    for (std::future<void>& end : ends) end.get();
  }

 private:
  void AbortIfFails(const std::function<void(int)>& work, int worker) const {
    try {
      work(worker);
    } catch (...) {
      Abort();
      throw;
    }
  }

  bool Failed() const {
    try {
      for (const auto& reducer : reducers_) {
        if (reducer) reducer->Check();
      }
      return false;
    } catch (const Error&) {
      return true;
    }
  }

  void Abort() const {
    for (const auto& reducer : reducers_) {
      if (reducer) reducer->Abort();
    }
  }

  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<std::unique_ptr<ops::DeviceReducer>> reducers_;
};

/// Its parameter names the workers' devices. The simulator must find no fault with any call, and
/// must be left with no communicator.
class WorkerGroupTest : public testing::TestWithParam<Names> {
 protected:
  void SetUp() override {
    for (const std::string& name : GetParam()) SINGA_NEED_DEVICE(name);
    if (simulated()) refusals_ = SimulatorCounters().refusals;
    group_.emplace(GetParam());
  }

  void TearDown() override {
    group_.reset();
    if (IsSkipped() || !simulated()) return;
    EXPECT_EQ(SimulatorCounters().refusals, refusals_);
    EXPECT_EQ(SimulatorCounters().live_communicators, 0);
  }

  static bool simulated() { return GetParam().back().starts_with("simulated"); }
  WorkerGroup& group() { return group_.value(); }  // NOLINT(bugprone-unchecked-optional-access)

 private:
  ScopedVariable gpus_{"SINGA_SIMULATOR_GPUS", "3"};
  ScopedVariable loopback_{"NCCL_SOCKET_IFNAME", "lo"};
  std::optional<WorkerGroup> group_;
  int64_t refusals_ = 0;
};

inline std::string NameOfGroup(const testing::TestParamInfo<Names>& info) {
  std::string name;
  for (const std::string& device : info.param) name += (name.empty() ? "" : "_") + device;
  std::erase(name, ':');
  return name;
}

}  // namespace singa::test
