#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/file.h"

namespace singa::test {

using onnx::Constant;
using onnx::Floats;
using onnx::Ints;

/// From the input "x", of a free batch, to the output "y".
inline std::string GraphBytes(Ints sample, std::vector<onnx::Operation> nodes,
                              std::map<std::string, Constant> constants = {}, int64_t opset = 17) {
  sample.insert(sample.begin(), onnx::Port::kFree);
  return onnx::SerializeGraph({.opset = opset,
                               .inputs = {{"x", sample}},
                               .outputs = {{"y"}},
                               .constants = std::move(constants),
                               .operations = std::move(nodes)});
}

}  // namespace singa::test
