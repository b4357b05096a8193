#pragma once

// Comparing an exported graph with its model.

#include "onnx/export_table.h"
#include "onnx/file.h"

namespace singa::onnx {

/// A graph, and how its inputs stand for its model's.
struct Exported {
  Graph graph;
  /// The graph's name for each of Model::inputs(), and for the lengths of one that varies.
  std::map<std::string, std::string> inputs, lengths;
  std::map<std::string, std::pair<TableProto, TableNames>> tables;  ///< By the same.
};

/// Made-up inputs of a graph, and the results that its model gives for them.
struct Trial {
  Tensors numbers;
  std::map<std::string, Names> strings;
  Floats results;
};

Trial AskModel(const io::Path& path, const Exported& exported);
/// Returns the largest difference, relative to the largest result. Throws Error if that is more
/// than rounding.
double ReadBack(const SerializedGraph& bytes, Trial trial);

}  // namespace singa::onnx
