#pragma once

#include "io/model_folder.h"
#include "models/settings.h"

namespace singa::models {

/// What the modules.json of sentence-transformers adds to an encoder. Every failure is an
/// InputError.
struct SentenceModules {
  explicit SentenceModules(const io::ModelFolder& folder);

  /// Adds the weights of the dense modules, by their names in the net.
  void AddWeights(const io::ModelFolder& folder, io::TensorFile& file) const;

  std::string layers;  ///< Those of the block "pooling". Empty if the model has no such file.
  std::vector<std::string> dense_folders;
  int64_t max_tokens = INT32_MAX;
};

}  // namespace singa::models
