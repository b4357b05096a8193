#pragma once

// An ONNX graph as plain values, so that only file.cc needs the generated schema.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/check.h"

namespace singa::onnx {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

/// ONNX's numbers for the two element types that singa writes.
inline constexpr int64_t kFloatType = 1;
inline constexpr int64_t kInt32Type = 6;
inline constexpr int64_t kInt64Type = 7;
bool IsRealType(int64_t type);

/// Throws InputError for a negative size, or a product that no tensor can have.
int64_t Product(std::span<const int64_t> sizes);
/// Such as "[batch, 3, 32]", with that word for the first size if `batched`.
std::string Describe(std::span<const int64_t> sizes, bool batched = false);
/// An axis that may count from the end. Throws InputError if there is none such.
size_t AxisOf(int64_t axis, size_t rank);

/// A row-major tensor of any element type, widened or rounded to one of two.
struct Constant {
  Ints shape;
  bool integer = false;
  Floats reals;
  Ints integers;

  static Constant Of(Ints shape, Floats values);
  static Constant OfIntegers(Ints shape, Ints values);
  size_t size() const { return integer ? integers.size() : reals.size(); }
  Floats ToFloats() const;
  /// Throws InputError if a value is out of range.
  Ints ToIntegers() const;
  /// Throws InputError unless there is just one value.
  float Scalar() const;
};

using Attribute = std::variant<int64_t, float, std::string, Ints, Floats, Names, Constant>;
using Attributes = std::map<std::string, Attribute>;

/// A node. An optional input that is left out has an empty name.
struct Operation {
  std::string type;  ///< With its domain in front, unless that is ONNX's own.
  std::string name;
  Names inputs, outputs;
  Attributes attributes;

  bool HasInput(size_t index) const { return index < inputs.size() && !inputs[index].empty(); }
  bool Has(const std::string& attribute) const { return attributes.contains(attribute); }

  /// Throws InputError if the attribute has another type.
  template <typename T>
  T Get(const std::string& attribute, T fallback) const {
    const auto found = attributes.find(attribute);
    if (found == attributes.end()) return fallback;
    const T* const value = std::get_if<T>(&found->second);
    if (value == nullptr) Fail("its attribute {} has the wrong type", attribute);
    return *value;
  }
  int64_t Int(const std::string& attribute, int64_t fallback) const {
    return Get(attribute, fallback);
  }
};

/// An input or output of a graph.
struct Port {
  static constexpr int64_t kFree = -1;   ///< As the first size, that of the batch.
  static constexpr int64_t kOther = -2;  ///< A free size that is not the batch's.

  std::string name;
  Ints shape;  ///< Empty if it is not known.
  bool integer = false;
};

struct Graph {
  std::string name;
  std::string producer;
  int64_t opset = 0;
  std::vector<Port> inputs, outputs;
  std::map<std::string, Constant> constants;
  std::vector<Operation> operations;  ///< Each comes after those that it reads.
  std::map<std::string, std::string> metadata;
};

}  // namespace singa::onnx
