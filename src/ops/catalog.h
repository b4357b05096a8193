#pragma once

// The functions of singa/ops/ops.h by name, for a job's kOp layer. Each row's example is also what
// the tests check for gradients, devices, bfloat16 and ONNX.

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/tensor.h"

namespace singa::ops {

using OpAttributes = std::map<std::string, std::vector<double>>;

/// One operand of an example.
struct ExampleOperand {
  enum class Kind : uint8_t {
    kAny,
    kPositive,
    kIds,  ///< Whole numbers from 0 to 2.
    // These two are parameters, and come after the others.
    kWeight,
    kStatistic,
  };

  Shape shape;  ///< That of a source has a batch of 4.
  Kind kind = Kind::kAny;
};

class OpArguments;

struct CatalogEntry {
  std::string_view name;
  Tensor (*function)(OpArguments& arguments);
  std::vector<ExampleOperand> example;
  OpAttributes example_attributes = {};

  /// Throws InputError for an operand or an attribute that is missing, or of no use to the op.
  Tensor Call(std::span<const Tensor> operands, const OpAttributes& attributes) const;
};

/// A name has several rows where one example is not enough. Only the first has a function.
std::span<const CatalogEntry> Catalog();

/// Throws InputError, with the likely names, if there is none.
const CatalogEntry& FindOp(std::string_view name);

}  // namespace singa::ops
