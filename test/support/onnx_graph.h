#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/file.h"

namespace singa::test {

using onnx::Constant;
using onnx::Floats;
using onnx::Ints;

using Nodes = std::vector<onnx::Operation>;
using Constants = std::map<std::string, Constant>;
inline constexpr int64_t kFree = onnx::Port::kFree;

inline Constant List(const Ints& values) {
  return Constant::OfIntegers({std::ssize(values)}, values);
}

inline std::string BytesOfGraph(std::vector<onnx::Port> inputs, std::vector<onnx::Port> outputs,
                                Nodes nodes, Constants constants = {}, int64_t opset = 17) {
  return onnx::SerializeGraph({.opset = opset,
                               .inputs = std::move(inputs),
                               .outputs = std::move(outputs),
                               .constants = std::move(constants),
                               .operations = std::move(nodes)})
      .graph;
}

/// From the input "x", of a free batch, to the output "y".
inline std::string GraphBytes(Ints sample, Nodes nodes, Constants constants = {},
                              int64_t opset = 17) {
  sample.insert(sample.begin(), kFree);
  return BytesOfGraph({{"x", sample}}, {{"y"}}, std::move(nodes), std::move(constants), opset);
}

}  // namespace singa::test
