#pragma once

// Models to and from ONNX. docs/onnx.md lists the operators.
//
// Both calls write their result whole or not at all, and never over a file that they read. They
// throw InputError for what they cannot convert, and Error if the result cannot be written. Threads
// may call them at once.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "singa/core/export.h"
#include "singa/core/shape.h"

namespace singa {

struct ImportOptions {
  /// Whether the graph's output scores classes, so that the model predicts their softmax. By
  /// default it does only if the graph ends in that softmax.
  std::optional<bool> classifies = {};
  /// The shape of one sample of the first input, where the graph leaves it open.
  std::vector<int64_t> input_shape = {};
  /// The tensor at which the model ends. Default: the graph's outputs.
  std::string until = {};
  /// With these, the model takes pictures, and gives the graph (pixel / 255 - mean) / deviation.
  /// Each has one value, or one for each channel.
  std::vector<float> mean = {}, deviation = {};
  /// The same by the preprocessor_config.json, or timm's config.json, beside the file.
  bool preprocess = false;
};

struct ImportSummary {
  Shape input_shape;        ///< Of one sample of the first input.
  int64_t output_size = 0;  ///< The values that the model predicts for each.
  bool classifies = false;
  int64_t layers = 0;
  int64_t weights = 0;  ///< The values of all parameters and running statistics.
  /// Such as "input_ids: int64 [batch, ?]". The first output is the one that it predicts by
  /// default.
  std::vector<std::string> inputs = {}, outputs = {};
  /// Whether the graph takes no batch, so that it runs once for each sample.
  bool per_sample = false;
};

/// Writes a model that Model::Load opens, and whose job can be trained further. One error lists all
/// the operators that singa lacks, with their nodes.
SINGA_API ImportSummary ImportOnnx(const std::filesystem::path& onnx,
                                   const std::filesystem::path& model,
                                   const ImportOptions& options = {});

struct ExportSummary {
  std::vector<std::string> inputs;  ///< Such as "data: float [batch, 1, 28, 28]".
  std::string output;
  int64_t nodes = 0;
  std::filesystem::path data_file = {};  ///< Has the weights, if they are too large for one file.
  /// Between the results of the file and of the model on a sample, relative to the largest.
  double difference = 0;
};

/// Writes a graph that takes any number of samples, as stored, and gives what Model::Predict does.
/// `model` is as for Model::Load. It reads the file back, and throws Error if the two disagree.
SINGA_API ExportSummary ExportOnnx(const std::filesystem::path& model,
                                   const std::filesystem::path& onnx);

}  // namespace singa
