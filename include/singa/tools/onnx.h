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
  /// default it does if it is a softmax, or comes from the last Gemm of a convolutional net.
  std::optional<bool> classifies = {};
  /// The shape of one sample, for a graph that leaves more than the batch size open.
  std::vector<int64_t> input_shape = {};
  /// The tensor at which the model ends. Default: the graph's one output.
  std::string until = {};
};

struct ImportSummary {
  Shape input_shape;        ///< Of one sample.
  int64_t output_size = 0;  ///< The values that the model predicts for each.
  bool classifies = false;
  int64_t layers = 0;
  int64_t weights = 0;  ///< The values of all parameters and running statistics.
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
};

/// Writes a graph that takes any number of samples, as stored, and gives what Model::Predict does.
/// `model` is as for Model::Load.
SINGA_API ExportSummary ExportOnnx(const std::filesystem::path& model,
                                   const std::filesystem::path& onnx);

}  // namespace singa
