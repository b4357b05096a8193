#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "singa/comm/blob.h"
#include "singa/core/configurable.h"
#include "singa/core/export.h"
#include "singa/net/neural_net.h"
#include "singa/train/performance.h"
#include "singa/train/report.h"
#include "singa/train/updater.h"

namespace singa {

class JobProto;
struct WorkerState;

/// Runs a job's schedule of training, evaluation, reports and checkpoints. A subclass supplies the
/// algorithm. For one thread. It shares the ownership of its nets.
///
/// To use one of your own, register a class with this constructor, and name it in
/// `train_one_batch { user_alg: ... }`.
class SINGA_API Worker : public Configurable {
 public:
  static constexpr Extension kExtends = Extension::kWorker;
  Worker(int group_id, int worker_id);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() override;

  /// Comes first. These three throw FieldError within `job`.
  void Setup(const JobProto& job, std::shared_ptr<NeuralNet> train_net);
  void set_test_net(std::shared_ptr<NeuralNet> net);
  void set_validation_net(std::shared_ptr<NeuralNet> net);

  /// Trains to the last step, checkpoints, and evaluates. Returns false if its Driver stopped it,
  /// which it does after a checkpoint. Throws Error when the loss is not finite, naming the step
  /// and the first layer at fault.
  bool Run();
  /// Validates, tests and checkpoints where due, then trains and reports.
  void RunOneBatch(int64_t step, Performance& performance);
  /// Makes one update from the stream's next samples.
  virtual void TrainOneBatch(int64_t step, Performance& performance) = 0;
  /// Evaluates the batch that `net` holds.
  virtual void TestOneBatch(int64_t step, NeuralNet& net, Performance& performance) = 0;
  /// Evaluates the kTest or the kValidation net, with the others of its group, and reports.
  Report Test(int64_t step, NetPhase phase);

  bool DisplayNow(int64_t step) const;
  bool DisplayDebugInfo(int64_t step) const;
  bool ValidateNow(int64_t step) const;
  bool TestNow(int64_t step) const;
  bool CheckpointNow(int64_t step) const;
  bool StopNow(int64_t step) const;

  /// Offers a first value; asks for a value; hands over a gradient; waits for a value.
  void Put(Param& param, int64_t step);
  void Get(Param& param, int64_t step);
  void Update(Param& param, int64_t step);
  void Collect(Param& param, int64_t step);

  /// Pass row-major tensors within the group of a partitioned net, as its bridges do, in a queue
  /// beside theirs. Sending does not wait. Receiving fills each blob's tensor with the next from
  /// that worker, and throws Error if that has another size or label.
  void SendBlob(const Blob& blob) const;
  void ReceiveBlobs(std::span<const Blob> blobs) const;

  int group_id() const { return group_id_; }
  int worker_id() const { return worker_id_; }
  NeuralNet& train_net() const;
  Updater& updater() const;
  /// With train_epochs turned into steps.
  const StepRange& steps() const;
  /// Of all the groups together.
  int64_t samples_per_step() const;

  // Internal.
  WorkerState& state() const;

 protected:
  /// Loads each batch of the step, calls `passes(whether it is the last)` to hand the gradients to
  /// Update, and has them applied. A GPU records `passes` and replays it, so it must keep the
  /// promise of LayerTraits::replayable. It may throw for a loss that is not finite, but does not
  /// wait.
  void TrainStep(int64_t step, Performance& performance, const std::function<void(bool)>& passes);
  /// The same with the passes apart, each for the net that holds the batch. Only then can a stage
  /// of a pipeline start one micro-batch before it has finished another.
  void TrainStep(int64_t step, Performance& performance,
                 const std::function<void(NeuralNet&)>& forward,
                 const std::function<void(NeuralNet&, bool)>& backward);

 private:
  void Agree(int64_t step);
  void Checkpoint(const Performance& performance);
  void ReportTraining(int64_t step, Performance& performance);

  int group_id_;
  int worker_id_;
  std::unique_ptr<WorkerState> state_;
};

/// Trains by back-propagation.
class SINGA_API BPWorker : public Worker {
 public:
  using Worker::Worker;

  void TrainOneBatch(int64_t step, Performance& performance) override;
  void TestOneBatch(int64_t step, NeuralNet& net, Performance& performance) override;

  /// Each layer waits only for its own parameters.
  void Forward(int64_t step, NeuralNet& net, bool training);
  /// With `last`, for a step's last batch, each gradient leaves as soon as it is complete.
  void Backward(int64_t step, NeuralNet& net, bool last);
};

/// Trains restricted Boltzmann machines by contrastive divergence. The net runs as in evaluation,
/// and each RBM's gradient comes from a chain of Gibbs samples that starts at its input.
class SINGA_API CDWorker : public BPWorker {
 public:
  using BPWorker::BPWorker;

  void TrainOneBatch(int64_t step, Performance& performance) override;
};

}  // namespace singa
