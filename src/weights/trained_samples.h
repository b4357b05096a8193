#pragma once

// A model keeps the lowest hashes of the samples that it has been trained on. Those are a random
// selection, which shows whether other data repeats them, however that data is split.

#include <cstdint>
#include <map>

#include "data/dataset.h"
#include "io/formats/safetensors.h"
#include "singa/job/job.h"
#include "singa/net/neural_net.h"

namespace singa {

class TrainedSamples {
 public:
  TrainedSamples() = default;
  explicit TrainedSamples(const io::TensorFile& model) { Add(model); }
  /// Those of all the models that the job starts from.
  static TrainedSamples BeforeRunOf(const Job& job);

  /// A model of format 1 or of running text adds nothing.
  void Add(const io::TensorFile& model);
  void Add(const NeuralNet& train_net);
  void StoreIn(io::TensorFile& model) const;

  bool empty() const { return copies_.empty(); }
  /// Returns whether clearly more of the data's samples are among these than new ones would be.
  bool AreRepeatedIn(const data::Dataset& dataset) const;
  /// Throws InputError if they are repeated in what singa has held out for that evaluating net.
  void RequireNoneHeldOut(const Job& job, const NeuralNet& net) const;

 private:
  void Add(uint64_t hash, int64_t copies);

  std::map<uint64_t, int64_t> copies_;  // The most that one run had, by the sample's hash.
};

}  // namespace singa
