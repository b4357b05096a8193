#pragma once

#include <span>
#include <string>
#include <string_view>

#include "data/loader.h"
#include "net/layer_state.h"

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
  /// Whether it is padded to more positions than in training.
  bool is_stretched() const { return spec_.varies && spec_.shape[0] > fitted_length_; }
  int64_t fitted_length() const { return fitted_length_; }

  /// For the Define of `reader`. Returns its values in all the rows of the step.
  Tensor StepValuesFor(const Layer& reader, int64_t step_rows);
  /// Takes in a new step.
  void LoadStep(const data::Loader::FieldBatch& step) const;
  /// Makes the step's rows from that one on the resident ones.
  void LoadRows(const data::Loader::FieldBatch& step, int64_t first_row) const;
  /// The same for rows that are padded to its shape.
  void Feed(std::span<const std::byte> values, std::span<const float> lengths) const;

 private:
  Layer& input_;
  FieldSpec spec_;
  size_t number_;
  int64_t fitted_length_;
  size_t output_ = 0;
  Tensor values_, lengths_, step_values_;
};

}  // namespace singa
