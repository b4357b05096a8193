#pragma once

#include <memory>

#include "net/net_setup.h"
#include "singa/job/driver.h"
#include "singa/train/worker.h"
#include "train/exchange/topology.h"
#include "weights/first_weights.h"

namespace singa {

/// The options that a job gives each of its nets. Throws FieldError within the job.
NetSetup NetSetupOf(const JobProto& job, NetPhase phase);

/// A new one, with the data that a program has given the job, and what InheritFit finds.
/// Throws InputError.
std::shared_ptr<DataCatalog> CatalogOf(const Job& job, const io::Path& checkpoints = {},
                                       bool overcommit = false);

/// Builds a net. Errors are FieldErrors within the job.
std::shared_ptr<NeuralNet> BuildNet(const JobProto& job, const NetSetup& options);

/// In the whole model.
int64_t CountTrainable(const NeuralNet& net);
/// Of one step of that net.
double CountFlops(const NeuralNet& net);

/// One worker of a job on its device: nets built and data checked. Nothing is written yet.
struct Training {
  /// `setup` has the device, the worker's share with its reducer and partitioning, and any
  /// parameters and data to borrow. Without `evaluate`, the validation and test nets are left out.
  /// Throws InputError.
  Training(const Job& job, const NetSetup& setup, bool evaluate);

  /// For a real run: has frozen layers run once for each sample that is read several times.
  void CacheFrozenLayers(const JobProto& job) const;

  int64_t CountTrainable() const { return singa::CountTrainable(*train_net); }

  std::shared_ptr<Device> device;
  std::shared_ptr<NeuralNet> train_net, validation_net, test_net;
  const std::unique_ptr<Worker> owned_worker;
  Worker& worker = *owned_worker;
  /// About what the nets show to be a likely mistake.
  std::vector<std::string> notices;
};

/// Throws InputError if the job cuts up parameters, and has an updater that needs them whole.
void RequireFit(const Job& job, const Topology& topology, const Worker& worker);

/// Throws InputError unless the job says how long to train.
void RequireLength(const Job& job, const Worker& worker);

}  // namespace singa
