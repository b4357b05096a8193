#pragma once

#include <string>
#include <vector>

#include "io/formats/safetensors.h"
#include "models/encoders/encoder.h"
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
  bool classes = false;      ///< Whether each sample has one class.
  bool multi_label = false;  ///< Whether it has any number of them. With neither, outputs are real.
  std::vector<float> mean = {}, deviation = {};  ///< For each channel. Empty for a table.
  std::vector<std::string> findings = {};

  bool images() const { return shape.rank() == 3; }
  /// Whether they can be scaled to any size.
  bool image_files() const { return inputs.front().type() == kImageInput; }
};

/// A published encoder, or a model that has started from one.
struct StartingEncoder {
  std::string path;  ///< As a job names it.
  io::TensorFile file;
  JobProto job;
  models::Encoder family;
};

/// `encoder` is null unless the job starts from one. Throws InputError.
Survey SurveyData(const InitOptions& options, const StartingEncoder* encoder);

/// Its part for a table: gives each column of the first input its role.
void SurveyTable(const InitOptions& options, Survey& survey);

}  // namespace singa::init
