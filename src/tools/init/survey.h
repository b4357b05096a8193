#pragma once

#include <string>
#include <vector>

#include "singa/core/shape.h"
#include "singa/job.pb.h"
#include "singa/tools/init.h"

namespace singa::init {

/// What is known of the user's data.
struct Survey {
  /// The training input comes first. They have no batchsize yet.
  std::vector<LayerProto> inputs;
  Shape shape;          ///< Of a sample. For image files, of a typical one.
  int64_t samples = 0;  ///< That are trained on.
  int64_t outputs = 0;
  bool classes = false;                          ///< Otherwise the outputs are real.
  std::vector<float> mean = {}, deviation = {};  ///< For each channel. Empty for a table.
  std::vector<std::string> findings = {};

  bool images() const { return shape.rank() == 3; }
  /// Whether they can be scaled to any size.
  bool image_files() const { return inputs.front().type() == kImageInput; }
};

/// Throws InputError.
Survey SurveyData(const InitOptions& options);

}  // namespace singa::init
