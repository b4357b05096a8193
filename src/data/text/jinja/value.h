#pragma once

// The values of a template, which behave as Python's do. Failures are InputErrors without a place,
// which the interpreter adds.

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <memory_resource>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/text/jinja/budget.h"

namespace singa::data::jinja {

enum class Kind : uint8_t {
  kUndefined,
  kNone,
  kBool,
  kInteger,
  kFloat,
  kString,
  kList,
  kTuple,
  kRange,
  kView,       ///< Of a dict's keys, values or items.
  kGenerator,  ///< What `map` and `select` return. It can be read once.
  kDict,
  kNamespace,
  kLoop,
  kMacro,
  kFunction,
  kMethod,  ///< One that is named but not called.
};

class Value;
struct Node;
using Values = std::span<const Value>;
/// These two grow in a Budget.
using ValueBuffer = std::pmr::vector<Value>;
using TextBuffer = std::pmr::string;

/// A small handle that owns nothing. It points into the template, its input or a Budget.
class Value {
 public:
  Value() = default;

  /// `name` says in messages what was missing.
  static Value Undefined(std::string_view name) { return {Kind::kUndefined, name}; }
  static Value None() { return {Kind::kNone, 0}; }
  static Value Bool(bool value) { return {Kind::kBool, value ? 1 : 0}; }
  static Value Integer(int64_t value) { return {Kind::kInteger, value}; }
  static Value Float(double value) { return {Kind::kFloat, std::bit_cast<int64_t>(value)}; }
  static Value String(std::string_view text) { return {Kind::kString, text}; }
  /// A string that went through `safe`. Adding a plain string to it escapes that one for HTML.
  static Value Markup(std::string_view text);
  static Value Function(std::string_view name) { return {Kind::kFunction, name}; }
  static Value Method(std::string_view name) { return {Kind::kMethod, name}; }
  static Value Macro(const Node& definition);
  /// For a list, tuple, range or view, or a dict, whose items are its keys and values in turn.
  static Value Of(Kind kind, Values items);
  /// For a namespace, whose state is as a dict's items; a generator, whose state is what is left in
  /// reverse; or a loop, whose state is its index and the list of its items.
  static Value WithState(Budget& budget, Kind kind, Values state);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integral() const { return is(Kind::kInteger) || is(Kind::kBool); }
  bool is_number() const { return is_integral() || is(Kind::kFloat); }
  /// A list, tuple, range or view.
  bool has_items() const { return kind_ >= Kind::kList && kind_ <= Kind::kView; }
  bool is_markup() const { return markup_; }

  // Each of these is for the kinds that are made from such a thing.
  int64_t integer() const { return number_; }
  double real() const {
    return is(Kind::kFloat) ? std::bit_cast<double>(number_) : static_cast<double>(number_);
  }
  std::string_view text() const { return {text_, static_cast<size_t>(number_)}; }
  Values items() const { return {items_, static_cast<size_t>(number_)}; }
  ValueBuffer& state() const { return *state_; }
  const Node& macro() const { return *macro_; }

 private:
  Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}
  Value(Kind kind, std::string_view text)
      : kind_(kind), number_(static_cast<int64_t>(text.size())), text_(text.data()) {}

  Kind kind_ = Kind::kUndefined;
  bool markup_ = false;
  int64_t number_ = 0;  // Or the size, or the bits of a float.
  union {
    const char* text_ = "";
    const Value* items_;
    ValueBuffer* state_;
    const Node* macro_;
  };
};

/// These copy their parts into the budget.
Value NewString(Budget& budget, std::initializer_list<std::string_view> parts);
Value NewSequence(Budget& budget, Kind kind, Values items);

/// As in "a string", or `the undefined "name"`.
std::string Describe(const Value& value);
/// These throw, naming `purpose`, for a value of another kind.
std::string_view StringIn(const Value& value, std::string_view purpose);
int64_t IntegerIn(const Value& value, std::string_view purpose);

bool IsTrue(const Value& value);
bool Equal(Budget& budget, const Value& a, const Value& b);
bool Less(Budget& budget, const Value& a, const Value& b);

/// Looks among a dict's items. Returns null if the key is not there.
const Value* FindEntry(Budget& budget, Values entries, std::string_view key);
void SetEntry(Budget& budget, ValueBuffer& entries, const Value& key, const Value& value);
/// A tuple for each key and its value.
Values PairsOf(Budget& budget, const Value& dict);

/// What a `for` goes through. This uses a generator up.
Values Iterate(Budget& budget, const Value& value);

}  // namespace singa::data::jinja
