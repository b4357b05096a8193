// A memory pool of one's own, which keeps a job within a budget on any device.

#include <singa/singa.h>

#include <iostream>
#include <mutex>
#include <unordered_map>

namespace {

class BudgetPool final : public singa::DeviceMemPool {
 public:
  explicit BudgetPool(std::shared_ptr<DeviceMemPool> memory) : memory_(std::move(memory)) {}

  std::vector<singa::Option> options() override {
    return {{.name = "mib", .value = &mib_, .min = 1, .max = 1e9, .required = true}};
  }

  void Malloc(void** ptr, size_t size) override {
    const std::scoped_lock lock(mutex_);
    if (used_ + size > (mib_ * size_t{1} << 20)) throw singa::OutOfMemoryError("over the budget");
    memory_->Malloc(ptr, size);
    used_ += sizes_[*ptr] = size;
  }

  void Free(void* ptr) override {
    const std::scoped_lock lock(mutex_);
    used_ -= sizes_[ptr];
    sizes_.erase(ptr);
    memory_->Free(ptr);
  }

 private:
  std::shared_ptr<DeviceMemPool> memory_;
  int mib_ = 0;
  std::mutex mutex_;  // Guards what follows.
  std::unordered_map<void*, size_t> sizes_;
  size_t used_ = 0;
};
SINGA_REGISTER(BudgetPool);

constexpr const char* kJob = R"(
  train_steps: 5
  memory_pool { user_type: "BudgetPool" }
  neuralnet {
    layer { type: kRandomInput store_conf { batchsize: 32 shape: 1000 std_value: 255 } }
    layer { type: kInnerProduct innerproduct_conf { num_output: 1000 } }
    layer { type: kSoftmaxLoss }
  })";

bool Trains(int mib) {
  const std::vector<std::string> budget = {"memory_pool.user_conf.mib=" + std::to_string(mib)};
  try {
    singa::Driver(singa::Job::FromString(kJob, budget))
        .Train({.folder = "runs/budget", .existing = singa::ExistingRun::kOverwrite});
    std::cout << mib << " MiB: trained\n";
    return true;
  } catch (const singa::OutOfMemoryError& error) {
    std::cout << mib << " MiB: " << error.what() << '\n';
    return false;
  }
}

}  // namespace

int main() try { return !Trains(4) && Trains(64) ? 0 : 1; } catch (const singa::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
