#pragma once

// What a model takes and gives.

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "net/input/input_field.h"
#include "singa/data/field.h"
#include "singa/job/model.h"

namespace singa {

/// An output of an input layer that a net reads.
struct InputPort {
  FieldSpec spec;
  size_t layer = 0;  ///< Its place among the net's layers.
  size_t output = 0;
  const InputField* field = nullptr;  ///< Null for the samples.

  bool unpadded() const { return field != nullptr && field->demands().unpadded; }
};

/// The output of a layer that a model predicts.
struct OutputPort {
  FieldSpec spec;
  size_t layer = 0;
  /// The input port whose lengths it has, if it varies.
  size_t lengths_from = 0;
  bool has_classes = false;  ///< Whether its last axis has their probabilities.
  bool has_marks = false;    ///< Whether each of its values is the probability of a label.
  /// The input whose labels it predicts, which has their names and units. It is empty for others.
  LayerProto labeller = {};
  std::optional<double> threshold = {};  ///< For the second of two classes.

  bool classifies() const { return has_classes && spec.shape.rank() == 1; }
};

inline std::span<const std::byte> BytesIn(const FieldValues& values) {
  return values.integers.empty() ? std::as_bytes(std::span(values.reals))
                                 : std::as_bytes(std::span(values.integers));
}

/// Gets the values of each input port for some rows, and a Prediction without values for each.
using OnPortValues =
    std::function<void(std::span<const FieldValues* const>, std::span<Prediction>)>;

struct Ports {
  /// `net` is one that predicts, is built from `proto`, and must outlive this.
  Ports(const NetProto& proto, const NeuralNet& net);

  /// Marks the outputs that differ in `other`, which is built for other lengths of unpadded inputs.
  void FindVaryingOutputs(const NeuralNet& other);

  /// Returns the number of samples in one FieldValues for each input. Throws InputError unless they
  /// fit.
  int64_t CountRows(std::span<const FieldValues* const> values) const;
  /// Throws InputError, starting with what `locate` gives for the port and the row, unless values
  /// that fit also meet the net's demands.
  void RequireDemands(std::span<const FieldValues* const> values,
                      const std::function<std::string(size_t, int64_t)>& locate) const;

  std::vector<InputPort> inputs;
  std::vector<OutputPort> outputs;
};

}  // namespace singa
