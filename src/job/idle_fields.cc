#include "job/reading.h"
#include "net/passes/passes.h"
#include "net/user_types.h"

namespace singa {
namespace {

class Finder {
 public:
  explicit Finder(const JobProto& job) {
    CheckSchedule(job);
    Note(!job.plugin().empty() && !CanLoadPlugins(), "", "plugin",
         "where libsinga is linked statically");
    const AlgProto& alg = job.train_one_batch();
    Note(alg.has_user_conf() && alg.alg() != kUserAlg, "train_one_batch", "user_conf",
         "without user_alg");
    const UpdaterProto& updater = job.updater();
    Note((updater.clip_low() != 0 || updater.clip_high() != 0) &&
             updater.clip_high() <= updater.clip_low(),
         "updater", "clip_high", "unless it is above clip_low");
    ForEachLayer(job.neuralnet(), "neuralnet",
                 [this](const LayerProto& layer, const std::string& at) { CheckLayer(layer, at); });
  }

  std::vector<FieldNotice> notices() && { return std::move(notices_); }

 private:
  void Note(bool idle, const std::string& at, const char* field, const char* why) {
    if (idle)
      notices_.push_back({JoinPath(at, field), fmt::format("{} has no effect {}", field, why)});
  }

  void CheckSchedule(const JobProto& job) {
    const bool tests = Evaluates(job, NetPhase::kTest);
    const bool validates = Evaluates(job, NetPhase::kValidation);
    const char* no_test =
        "without a test, which needs an input with `include: kTest`, and test_steps not 0";
    const char* no_validation =
        "without validation, which needs an input with `include: kVal`, and validate_steps not 0";
    Note(!tests && job.test_steps() > 0, "", "test_steps", no_test);
    Note(!tests && job.test_freq() > 0, "", "test_freq", no_test);
    Note(!validates && job.validate_steps() > 0, "", "validate_steps", no_validation);
    Note(!validates && job.validate_freq() > 0, "", "validate_freq", no_validation);
    Note(job.disp_after() > 0 && job.disp_freq() == 0, "", "disp_after", "without disp_freq");
    Note(job.test_after() > 0 && job.test_freq() == 0, "", "test_after", "without test_freq");
    Note(job.validate_after() > 0 && job.validate_freq() == 0, "", "validate_after",
         "without validate_freq");
    Note(job.checkpoint_after() > 0 && job.checkpoint_freq() == 0, "", "checkpoint_after",
         "without checkpoint_freq");
  }

  void CheckLayer(const LayerProto& layer, const std::string& at) {
    const PoolingProto& pooling = layer.pooling_conf();
    Note(pooling.has_count_padding() && pooling.pool() == PoolingProto::MAX, at + ".pooling_conf",
         "count_padding", "with MAX");
    if (!IsInput(layer)) return;
    const StoreProto& store = layer.store_conf();
    const bool trains = InPhase(layer, kTrain);
    const char* in_order = "in evaluation, which reads every sample in order";
    Note(!trains && store.has_shuffle() && store.shuffle(), at + ".store_conf", "shuffle",
         in_order);
    Note(store.random_skip() > 0 && !(trains && store.shuffle()), at + ".store_conf", "random_skip",
         trains ? "with shuffle: false" : in_order);
  }

  std::vector<FieldNotice> notices_;
};

}  // namespace

bool Evaluates(const JobProto& job, NetPhase phase) {
  const bool test = phase == NetPhase::kTest;
  const bool written = test ? job.has_test_steps() : job.has_validate_steps();
  const int64_t steps = test ? job.test_steps() : job.validate_steps();
  return (!written || steps > 0) && HasOwnData(job.neuralnet(), phase, written);
}

std::vector<FieldNotice> FindIdleFields(const JobProto& job) { return Finder(job).notices(); }

}  // namespace singa
