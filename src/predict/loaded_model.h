#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "config/job_origin.h"
#include "core/check.h"
#include "predict/predictors.h"
#include "singa/job/job.h"
#include "singa/job/model.h"
#include "weights/model_file.h"

namespace singa {

/// A model file's job and weights, from which the nets that predict and test are built.
struct LoadedModel {
  /// `path` is empty for a model in memory.
  LoadedModel(io::TensorFile file, const io::Path& path, std::string name,
              const ModelOptions& options);

  /// Returns a net that predicts with the model's weights.
  std::shared_ptr<NeuralNet> Build(const Predictors::NetSize& size,
                                   std::shared_ptr<DecodeState> decode_state = {}) const;

  /// Returns an empty store whose parameters are to be loaded, not drawn.
  std::shared_ptr<ParamStore> StoreToLoad(bool folded) const;

  /// Returns whether the model's options have set that field of a layer's store_conf.
  bool IsOverridden(int layer, std::string_view field) const;

  /// Nobody can look up a line of the job inside a model, so errors name just the file.
  template <typename Work>
  std::invoke_result_t<Work> Naming(const Work& work) const {
    try {
      return work();
    } catch (const FieldError& error) {
      Fail("{}: {}", source, error.what());
    }
  }

  const std::string source;
  const bool had_adapters;  ///< They are merged into the weights.
  const ModelInfo info;
  const Job job;
  std::string encoding;  ///< Of the files that it is given.
  DeviceOptions device;  ///< With all the threads.
  int lane_threads = 1;
  io::TensorFile header, other_weights;
  std::shared_ptr<NeuralNet> shapes;  ///< It holds the weights, and never runs.
};

}  // namespace singa
