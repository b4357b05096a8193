#pragma once

// The filters, tests, methods and functions that a template can call. They are all that it can
// reach, and none of them sees a file, the environment or a clock.

#include <array>
#include <chrono>
#include <optional>
#include <span>
#include <string_view>

#include "data/text/jinja/value.h"

namespace singa::data::jinja {

struct Arguments {
  Values positional = {};
  Values named = {};  ///< Names and values in turn.
};

inline constexpr size_t kMaxParameters = 4;

/// What a builtin is called with.
struct Call {
  Budget& budget;
  std::chrono::year_month_day today;
  Value self;  ///< What is filtered or tested, or whose method this is.
  Arguments arguments;

  // Invoke fills in these two.
  std::string_view name = {};
  std::array<std::optional<Value>, kMaxParameters> bound = {};

  /// The argument for that parameter, which must have been given.
  Value At(size_t index) const;
  Value Or(size_t index, const Value& fallback) const { return bound.at(index).value_or(fallback); }
  bool Flag(size_t index) const { return IsTrue(Or(index, {})); }
  std::string_view Text(size_t index) const { return StringIn(At(index), name); }
  /// A call on other values within the same rendering.
  Call On(const Value& other, const Arguments& with) const { return {budget, today, other, with}; }
};

struct Builtin {
  std::string_view name;
  Value (*function)(const Call& call);
  /// With the single name "*", the function reads `arguments` itself.
  std::array<std::string_view, kMaxParameters> parameters = {};
};

/// Matches the arguments to the parameters, and calls the function.
Value Invoke(const Builtin& builtin, Call call);

/// These return null for a name that is not supported.
const Builtin* FindIn(std::span<const Builtin> table, std::string_view name);
const Builtin* FindFilter(std::string_view name);
const Builtin* FindTest(std::string_view name);
const Builtin* FindMethod(Kind kind, std::string_view name);
const Builtin* FindFunction(std::string_view name);

/// These throw for such a name.
const Builtin& FilterNamed(std::string_view name);
const Builtin& TestNamed(std::string_view name);

}  // namespace singa::data::jinja
