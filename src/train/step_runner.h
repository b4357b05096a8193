#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "ops/runtime/packing.h"
#include "singa/train/performance.h"
#include "train/exchange/param_exchange.h"
#include "train/late_reader.h"
#include "train/pipeline.h"

namespace singa {

/// Takes a training net through a step without ever waiting for that step.
///
/// On an asynchronous device, the work of a batch runs once as it is, which lets the vendor's
/// libraries finish loading, and is then recorded and replayed. The host learns of a loss that is
/// not finite only some steps later, so the device itself stops updating at that point.
class StepRunner {
 public:
  enum class Replay : uint8_t { kNever, kWhereSafe, kAlways };

  /// The net, the exchange and the pipeline, which a partitioned net has, must outlive this.
  /// `on_notice` hears why steps are not replayed.
  StepRunner(NeuralNet& net, ParamExchange& exchange, Pipeline* pipeline, Replay replay,
             NoticeCallback on_notice);

  /// `position` is that of the step's first batch.
  void Run(BatchPosition position, Performance& performance, const Passes& passes);

  /// Waits for the steps that are queued. Throws Error, naming the step and the first layer at
  /// fault, if the loss of one was not finite. Neither that step nor a later one has made an
  /// update.
  void RequireFiniteLoss();

  /// Whether the last batch was a replay.
  bool replaying() const { return replaying_; }

 private:
  /// The work of a batch that is, or is not, the first and the last of its step, for one bucket.
  struct Variant {
    int runs = 0;
    std::unique_ptr<ops::RecordedWork> recorded;
  };

  void RunWhole(BatchPosition position, Performance& performance, const Passes& passes);
  void RunPart(BatchPosition position, Performance& performance, const Passes& passes);
  void Queue(Variant& variant, int64_t step, const std::function<void()>& work);
  std::unique_ptr<ops::RecordedWork> Record(const std::function<void()>& work);
  void WatchLosses() const;
  const Layer* FindCulprit();

  NeuralNet& net_;
  ParamExchange& exchange_;
  Pipeline* const pipeline_;
  const Replay replay_;
  bool may_record_;
  const int warm_runs_;  // Users' layers take a few to find all their temporaries.
  bool replaying_ = false;
  const NoticeCallback on_notice_;
  const Tensor halt_;  // Float [1]: 0 until a loss is not finite.
  LateReader halt_reader_;
  std::optional<BatchPosition> halted_at_;
  std::map<std::tuple<bool, bool, ops::Packing::Bucket>, Variant> variants_;
  int recordings_ = 0;
};

}  // namespace singa
