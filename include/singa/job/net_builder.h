#pragma once

// For a program that writes its own loop of Feed or LoadBatch, Forward, Backward and Update.
//
// A description is the inside of a block of a job file. A bad one throws InputError.

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "singa/core/export.h"
#include "singa/data/data_source.h"
#include "singa/net/neural_net.h"
#include "singa/train/updater.h"

namespace singa {

class Job;

/// Collects a net layer by layer. A plain value, which the nets that it builds do not refer to.
/// Threads may share one that none of them changes.
class SINGA_API NetBuilder {
 public:
  /// An input for NeuralNet::Feed. The shapes are those of a whole batch.
  NetBuilder& Input(const std::string& name, const Shape& samples,
                    const std::optional<Shape>& labels = {});
  /// An input for NeuralNet::LoadBatch.
  NetBuilder& Input(const std::string& name, std::shared_ptr<DataSource> data, int64_t batch_size);
  /// A layer or a block, such as "type: kInnerProduct innerproduct_conf { num_output: 10 }".
  NetBuilder& Add(const std::string& description);

  /// Has Build load the parameters from a model, a run folder or any safetensors file, as a job's
  /// checkpoint_path does. `rules` is the inside of a weights_conf, such as "fresh: 'head.*'".
  NetBuilder& Weights(const std::filesystem::path& path, const std::string& rules = {});

  /// A net with parameters of its own. To evaluate a training net, see NeuralNet::ForPhase.
  std::unique_ptr<NeuralNet> Build(const NetOptions& options = {}) const;

  /// Writes a training net that this has built as a file for Model::Load, whole or not at all.
  /// Throws Error if that fails, or a parameter is not finite.
  void Save(const NeuralNet& net, const std::filesystem::path& path) const;

  // Internal.
  std::unique_ptr<NeuralNet> Build(const NetSetup& given) const;

 private:
  Job ToJob() const;

  std::string layers_;
  std::string weight_files_, weight_rules_;
  std::vector<std::pair<std::string, std::shared_ptr<DataSource>>> data_;
};

/// Such as "type: kAdam learning_rate { base_lr: 0.001 }". The updater keeps the net's parameters
/// alive. `steps` matters to a warm-up and to a schedule that needs to know the end.
SINGA_API std::unique_ptr<Updater> MakeUpdater(const std::string& description,
                                               const NeuralNet& train_net,
                                               const StepRange& steps = {});

}  // namespace singa
