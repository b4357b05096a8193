#pragma once

// The bytes of an ONNX file.

#include <string>
#include <vector>

#include "io/file.h"
#include "ops/onnx/graph.h"

namespace singa::onnx {

/// Also reads weights that are in other files of the same folder or below, and adds those to
/// `data_files`. Throws InputError, starting with the file's name.
Graph ReadGraph(const io::Path& path, std::vector<io::Path>& data_files);

/// Whether the file can be read, and holds an ONNX model, of any operators.
bool IsOnnxFile(const io::Path& path);

inline constexpr const char* kLabelEncoder = "ai.onnx.ml.LabelEncoder";

struct SerializedGraph {
  std::string graph, data;
};
/// With `data_name`, the weights are in `data`, for a file of that name beside the graph's.
SerializedGraph SerializeGraph(Graph graph, const std::string& data_name = {});
Graph ParseGraph(const SerializedGraph& bytes);

}  // namespace singa::onnx
