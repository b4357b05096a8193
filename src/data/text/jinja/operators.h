#pragma once

// Arithmetic, comparisons, attributes and subscripts.

#include <cstdint>
#include <optional>
#include <string_view>

#include "data/text/jinja/value.h"

namespace singa::data::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

std::optional<Operator> OperatorSpelled(std::string_view spelling);
Value Apply(Budget& budget, Operator op, const Value& a, const Value& b);

/// `object.name`. On a dict, a method comes before an entry of the same name.
Value GetAttribute(Budget& budget, const Value& object, std::string_view name);
/// `object[key]`. On a dict, an entry comes before a method.
Value GetItem(Budget& budget, const Value& object, const Value& key);
/// `object[start:stop:step]`, where a bound that is left out is none.
Value GetSlice(Budget& budget, const Value& object, const Value& start, const Value& stop,
               const Value& step);

}  // namespace singa::data::jinja
