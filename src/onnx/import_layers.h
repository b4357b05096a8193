#pragma once

// Cutting a graph into the layers of a net.

#include <set>

#include "io/formats/safetensors.h"
#include "onnx/simplify.h"
#include "singa/job.pb.h"

namespace singa::onnx {

/// How a graph takes its samples.
struct Batching {
  Runs runs;
  std::array<int64_t, 2> rows = {1, 1};  ///< The first size of a batch in the first two runs.
  bool per_sample = false;               ///< Whether it takes only one at a time.
};

/// Returns `wanted`, in the characters that any name may have, and with a number if it is taken.
std::string Claim(std::string wanted, std::set<std::string>& taken);

/// Adds the layers to `net`, whose last will have the graph's first output, and their parameters to
/// `weights`. `sources` has what a layer calls each of the graph's inputs. Throws InputError.
void AddLayers(Graph graph, const Batching& batching, std::map<std::string, std::string> sources,
               NetProto& net, io::TensorFile& weights);

}  // namespace singa::onnx
