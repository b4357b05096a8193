#pragma once

// An ONNX graph as plain values, so that only file.cc needs the generated schema.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/check.h"
#include "singa/core/shape.h"

namespace singa::onnx {

using Ints = std::vector<int64_t>;
using Floats = std::vector<float>;
using Names = std::vector<std::string>;

/// ONNX's numbers for some element types.
inline constexpr int64_t kFloatType = 1;
inline constexpr int64_t kUInt8Type = 2;
inline constexpr int64_t kInt32Type = 6;
inline constexpr int64_t kInt64Type = 7;
inline constexpr int64_t kStringType = 8;
inline constexpr int64_t kBoolType = 9;
inline constexpr int64_t kDoubleType = 11;
bool IsRealType(int64_t type);

inline bool IsAmong(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}
inline Ints SizesOf(const Shape& shape) { return {shape.begin(), shape.end()}; }
/// Throws InputError for a negative size, or a product that no tensor can have.
int64_t Product(std::span<const int64_t> sizes);
/// Such as "[batch, ?, 32]", where the first two sizes are free.
std::string Describe(std::span<const int64_t> sizes);
/// An axis that may count from the end. Throws InputError if there is none such.
size_t AxisOf(int64_t axis, size_t rank);

/// A row-major tensor of any element type, widened or rounded to one of two. Only one list has
/// values.
struct Constant {
  Ints shape;
  int64_t type = kFloatType;
  Floats reals = {};
  Ints integers = {};

  static Constant Of(Ints shape, Floats values);
  static Constant OfIntegers(Ints shape, Ints values);
  static Constant OfList(const Ints& values) { return OfIntegers({std::ssize(values)}, values); }
  size_t size() const { return integers.size() + reals.size(); }
  Floats ToFloats() const;
  bool operator==(const Constant&) const = default;
};

using Attribute = std::variant<int64_t, float, std::string, Ints, Floats, Names, Constant>;
using Attributes = std::map<std::string, Attribute>;

/// A node. An optional input that is left out has an empty name.
struct Operation {
  std::string type;  ///< With its domain in front, unless that is ONNX's own.
  std::string name = {};
  Names inputs = {}, outputs = {};
  Attributes attributes = {};

  /// Returns one of the outputs that it does not leave out.
  std::string result() const { return std::ranges::max(outputs); }
  bool HasInput(size_t index) const { return index < inputs.size() && !inputs[index].empty(); }
  bool Has(const std::string& attribute) const { return attributes.contains(attribute); }

  /// A list of one value serves for that value. Throws InputError if it has another type.
  template <typename T>
  T Get(const std::string& attribute, T fallback) const {
    const auto found = attributes.find(attribute);
    if (found == attributes.end()) return fallback;
    const auto as_wanted = [&]<typename Held>(const Held& value) -> T {
      if constexpr (std::is_same_v<Held, T>) return value;
      if constexpr (std::is_same_v<Held, std::vector<T>>) {
        if (value.size() == 1) return value.front();
      }
      Fail("its attribute {} has the wrong type", attribute);
    };
    return std::visit(as_wanted, found->second);
  }
  float Real(const std::string& attribute, float fallback) const {
    return Get(attribute, fallback);
  }
  std::string Text(const std::string& attribute, std::string fallback) const {
    return Get(attribute, std::move(fallback));
  }
  int64_t Int(const std::string& attribute, int64_t fallback) const {
    return Get(attribute, fallback);
  }
};

/// An input or output of a graph.
struct Port {
  static constexpr int64_t kFree = -1;  ///< As the first size, that of the batch.

  std::string name;
  Ints shape = {};
  int64_t type = kFloatType;  ///< 0 for what is no tensor.
  bool has_shape = true;
};

struct Graph {
  std::string name;
  int64_t opset = 0;
  std::vector<Port> inputs, outputs;
  std::map<std::string, Constant> constants;
  std::vector<Operation> operations;  ///< Each comes after those that it reads.
  std::map<std::string, std::string> metadata;

  /// Returns how often each tensor is an output, or an input of a node that `counts`.
  std::map<std::string, int> CountReaders(
      const std::function<bool(const Operation&)>& counts = {}) const;
  /// Takes out the nodes and constants that no output depends on, and the inputs too.
  void Prune();
  /// Has a new last node make that tensor, of the one that had its name.
  void AddNodeBefore(const std::string& tensor, const std::string& type,
                     Attributes attributes = {});
};

}  // namespace singa::onnx
