#pragma once

#include <cstdint>
#include <memory>

#include "io/formats/safetensors.h"
#include "singa/comm/msg.h"
#include "singa/net/param.h"
#include "train/update/update_parts.h"

namespace singa {

namespace comm {
class Faults;
class WorkerGroup;
}  // namespace comm

/// What a worker would like to do before a step, which the job's schedule does not foresee.
struct Wishes {
  bool stop = false;
  bool checkpoint = false;
  bool finish = false;  ///< To end as if that were the last step.
};

/// How a worker's gradients turn into new values, and how it keeps in step with the other workers.
/// Each Param is the owner of its value.
///
/// Within a step, Collect, Update and ApplyUpdates may be recorded once and then replayed without
/// being called. BeginStep and FinishStep are called in every step.
class ParamExchange {
 public:
  virtual ~ParamExchange() = default;

  /// Offers the value that training starts from at `step`.
  virtual void Put(Param& param, int64_t step) { param.set_version(step); }
  /// Asks for the value for `step`, without waiting for it.
  virtual void Get(Param& /*param*/, int64_t /*step*/) {}
  /// It is called again if a recording of the step fails.
  virtual void BeginStep(int64_t step) = 0;
  /// Hands over the finished gradient of `step`, and asks for the next value.
  virtual void Update(Param& /*param*/, int64_t /*step*/) {}
  /// Says that the step has no more gradients. See UpdateParts::Apply for `halt`.
  virtual void ApplyUpdates(const Tensor& halt) = 0;
  virtual void FinishStep(int64_t step) = 0;
  /// Returns once the parameter holds its value for `step`.
  virtual void Collect(Param& /*param*/, int64_t /*step*/) {}

  /// Comes before each step. All the job's workers get the same answer for a step, and every wish
  /// is granted at that step or a later one.
  virtual Wishes Agree(int64_t /*step*/, Wishes own) { return own; }
  /// Every worker calls these two around a checkpoint. In between, worker 0.0 has the values and
  /// the updater's state after all the updates before `step`, and after no other.
  virtual void Gather(int64_t /*step*/) {}
  virtual void Release(int64_t /*step*/) {}
  /// In a partitioned or sharded net, the workers of group 0 call this for worker 0.0 to have
  /// gathered() until the next step ends: the values that lie in parts, and after Gather also the
  /// updater's state. Its metadata is Checkpoint::shards.
  virtual void GatherParts(bool /*with_state*/) {}
  virtual const io::TensorFile& gathered() const {
    static const io::TensorFile nothing;
    return nothing;
  }
  /// Comes after the last Release.
  virtual void Finish(int64_t /*step*/) {}

  /// What it remembers itself, to go beside the updater's state. Save comes after Gather.
  virtual void Save(io::TensorFile& /*file*/) const {}
  virtual void Restore(const io::TensorFile& /*file*/) {}

  /// The workers that share this one's batches. Null if there are none.
  virtual comm::WorkerGroup* group() const { return nullptr; }
  /// Whether it only queues work on the device.
  virtual bool recordable() const { return true; }
  /// To other workers and to servers, through the host.
  virtual size_t bytes_sent() const { return 0; }
};

/// For a lone worker. Values and gradients are already where the updater wants them, so nothing
/// travels, and the update waits for the last gradient in order to be one pass.
class LocalExchange final : public ParamExchange {
 public:
  explicit LocalExchange(UpdateParts& updater) : updater_(updater) {}

  void BeginStep(int64_t step) override { updater_.BeginStep(step); }
  void ApplyUpdates(const Tensor& halt) override { updater_.Apply(halt); }
  void FinishStep(int64_t step) override { updater_.FinishStep(step); }

 private:
  UpdateParts& updater_;
};

/// Returns the exchange as it is. test/faults replaces this, to add points at which to strike.
std::unique_ptr<ParamExchange> WithFaults(std::unique_ptr<ParamExchange> exchange,
                                          const comm::Faults& faults, const Address& worker,
                                          const UpdateParts& updater);

}  // namespace singa
