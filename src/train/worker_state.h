#pragma once

#include <memory>
#include <optional>

#include "net/net_setup.h"
#include "singa/job.pb.h"
#include "singa/train/worker.h"
#include "train/evaluator.h"
#include "train/step_runner.h"
#include "train/update/param_norms.h"
#include "train/worker_observer.h"

namespace singa {

/// What a Worker holds once it is set up, and how the library that runs it steers it.
struct WorkerState {
  /// How it works with other workers and servers. At first it is alone.
  void SetExchange(std::unique_ptr<ParamExchange> other);
  /// The observer must outlive Worker::Run. Null means none.
  void SetObserver(WorkerObserver* other) { observer = other != nullptr ? other : &nobody; }
  /// Continues from a checkpoint whose parameters and updater state are already in place.
  void Restore(const RunPosition& saved);
  /// Whether the first worker needs ParamExchange::GatherParts before it can save.
  bool has_parts() const { return pipeline || train_net->setup().params->shards() != nullptr; }

  JobProto job;
  std::shared_ptr<NeuralNet> train_net;
  StepRange steps;
  RunPosition position;
  std::unique_ptr<Updater> updater;
  std::unique_ptr<ParamNorms> norms;  ///< As of the last training report.
  std::unique_ptr<ParamExchange> exchange;
  std::unique_ptr<Pipeline> pipeline;  ///< Null unless the net is partitioned.
  std::unique_ptr<StepRunner> runner;
  std::optional<Evaluator> validation, test;
  Wishes granted;
  int64_t granted_step = -1;

  WorkerObserver nobody;
  WorkerObserver* observer = &nobody;
};

}  // namespace singa
