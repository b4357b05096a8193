#pragma once

// What a model takes and gives.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "net/layer_state.h"
#include "singa/data/field.h"

namespace singa {

/// An output of an input layer that a net reads.
struct InputPort {
  FieldSpec spec;
  size_t layer = 0;  ///< Its place among the net's layers.
  size_t output = 0;
  std::string field = {};  ///< It is empty for the samples.
};

/// The output of a layer that a model predicts.
struct OutputPort {
  FieldSpec spec;
  size_t layer = 0;
  /// The input port whose lengths it has, if it varies.
  size_t lengths_from = 0;
  bool classifies = false;
  /// The input whose labels it predicts, which has their names and units. It is empty for others.
  LayerProto labeller = {};
};

struct Ports {
  /// `net` is one that predicts, and is built from `proto`.
  Ports(const NetProto& proto, const NeuralNet& net);

  /// Returns the number of samples in one FieldValues for each input. Throws InputError unless they
  /// fit.
  int64_t CountRows(std::span<const FieldValues* const> values) const;

  std::vector<InputPort> inputs;
  std::vector<OutputPort> outputs;
};

}  // namespace singa
