#pragma once

#include <cmath>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/loader.h"
#include "net/layer_state.h"
#include "ops/runtime/packing.h"

namespace singa {

/// One field of an input layer: its outputs, and its part of the resident batch.
class InputField {
 public:
  /// `number` is its place among the data set's fields. `fitted_length` is that of its first axis
  /// in training.
  InputField(Layer& input, FieldSpec spec, size_t number, int64_t fitted_length)
      : input_(input), spec_(std::move(spec)), number_(number), fitted_length_(fitted_length) {}

  /// For the input's Define. Adds an output for its values, and if it varies one for its lengths.
  /// It must then stay where it is.
  void Define(Graph& graph, int64_t rows);

  Layer& input() const { return input_; }
  const FieldSpec& spec() const { return spec_; }
  size_t number() const { return number_; }
  /// As a job names it, such as "data:tokens".
  std::string name() const { return input_.name() + ":" + spec_.name; }
  size_t output() const { return output_; }
  size_t lengths_output() const { return output_ + 1; }

  /// What the net's layers demand of each sample's values.
  struct Demands {
    struct WholeNumbers {
      int64_t most = 0;
      std::string noun;  ///< What they are to their reader, such as "id".
      float ignored = NAN;
    };

    std::vector<WholeNumbers> ranges;
    /// A layer that gives other results with more padding, so that no sample may be longer than in
    /// training. It is empty if there is none.
    std::string fixes_length;
    /// The fields that are joined with it position by position.
    std::set<const InputField*> same_lengths;
    bool unpadded = false;  ///< As in FieldProto.
  };
  Demands& demands() { return demands_; }
  const Demands& demands() const { return demands_; }
  bool has_demands() const;

  /// Throws InputError, which does not say where, unless one sample meets the demands. `values` has
  /// no padding, and `length_of` gives that sample's length in another field.
  void RequireSample(std::span<const std::byte> values, int64_t length,
                     const std::function<int64_t(const InputField&)>& length_of) const;

  /// For the Define of `reader`. Returns its values in all the rows of the step.
  Tensor StepValuesFor(const Layer& reader, int64_t step_rows);
  /// Takes in a new step.
  void LoadStep(const data::Loader::FieldBatch& step) const;
  /// Makes the step's rows from that one on the resident ones.
  void LoadRows(const data::Loader::FieldBatch& step, int64_t first_row) const;
  /// The same for rows that are padded to its shape.
  void Feed(std::span<const std::byte> values, std::span<const float> lengths) const;
  /// Has it keep the resident rows one after another, without their padding.
  void Pack(const ops::Packing& packing) {
    packing_ = &packing;
    packed_.resize(values_.bytes());
  }

 private:
  Layer& input_;
  FieldSpec spec_;
  size_t number_;
  int64_t fitted_length_;
  size_t output_ = 0;
  Demands demands_;
  Tensor values_, lengths_, step_values_;
  const ops::Packing* packing_ = nullptr;
  mutable std::vector<std::byte> packed_;  // Room for that. Empty unless it is packed.
};

}  // namespace singa
