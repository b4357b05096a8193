#include "data/text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/check.h"
#include "data/text/jinja/builtins.h"
#include "data/text/jinja/printing.h"
#include "data/text/jinja/strings.h"

namespace singa::data::jinja {
namespace {

/// In the order of Operator.
constexpr std::array<std::string_view, 15> kSpellings = {
    "+", "-", "*", "/", "//", "%", "~", "==", "!=", "<", "<=", ">", ">=", "in", "not in"};

[[noreturn]] void RefuseOperands(Operator op, const Value& a, const Value& b) {
  Fail("\"{}\" is not supported between {} and {}", kSpellings.at(static_cast<size_t>(op)),
       Describe(a), Describe(b));
}

int64_t IntegerArithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflows = false;
  if (op == Operator::kAdd) {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::kSubtract) {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::kMultiply) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (a == INT64_MIN && b == -1) {
    overflows = true;
  } else {
    const int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;  // Python rounds down.
    result = op == Operator::kModulo ? a % b + borrow * b : a / b - borrow;
  }
  Require(!overflows, "integers beyond 64 bits are not supported");
  return result;
}

Value Arithmetic(Operator op, const Value& a, const Value& b) {
  if (!a.is_number() || !b.is_number()) RefuseOperands(op, a, b);
  Require(op < Operator::kDivide || b.real() != 0, "this divides by zero");
  if (op == Operator::kDivide) return Value::Float(a.real() / b.real());
  if (a.is_integral() && b.is_integral())
    return Value::Integer(IntegerArithmetic(op, a.integer(), b.integer()));
  if (op == Operator::kAdd) return Value::Float(a.real() + b.real());
  if (op == Operator::kSubtract) return Value::Float(a.real() - b.real());
  if (op != Operator::kMultiply) RefuseOperands(op, a, b);
  return Value::Float(a.real() * b.real());
}

std::string_view AsMarkup(Budget& budget, const Value& string) {
  if (string.is_markup()) return string.text();
  constexpr std::array kEntities = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  budget.Scan(string.text().size());
  TextBuffer escaped(&budget);
  for (const char& byte : string.text()) {
    const size_t at = std::string_view("&<>'\"").find(byte);
    escaped += at == std::string_view::npos ? std::string_view(&byte, 1) : kEntities.at(at);
  }
  return NewString(budget, {escaped}).text();
}

bool IsListOrTuple(const Value& value) { return value.is(Kind::kList) || value.is(Kind::kTuple); }

Value Add(Budget& budget, const Value& a, const Value& b) {
  if (a.is(Kind::kString) && b.is(Kind::kString)) {
    if (!a.is_markup() && !b.is_markup()) return NewString(budget, {a.text(), b.text()});
    return Value::Markup(NewString(budget, {AsMarkup(budget, a), AsMarkup(budget, b)}).text());
  }
  if (!IsListOrTuple(a) || a.kind() != b.kind()) return Arithmetic(Operator::kAdd, a, b);
  ValueBuffer items(&budget);
  items.reserve(a.items().size() + b.items().size());
  for (const Values part : {a.items(), b.items()})
    items.insert(items.end(), part.begin(), part.end());
  return NewSequence(budget, a.kind(), items);
}

Value Multiply(Budget& budget, const Value& a, const Value& b) {
  const auto repeats = [](const Value& what, const Value& times) {
    return (what.is(Kind::kString) || IsListOrTuple(what)) && times.is_integral();
  };
  if (repeats(b, a)) return Multiply(budget, b, a);
  if (!repeats(a, b)) return Arithmetic(Operator::kMultiply, a, b);
  const int64_t times = std::max<int64_t>(b.integer(), 0);
  budget.Step(times);
  if (a.is(Kind::kString)) {
    TextBuffer text(&budget);
    for (int64_t i = 0; i < times; ++i) text += a.text();
    return NewString(budget, {text});
  }
  ValueBuffer items(&budget);
  for (int64_t i = 0; i < times; ++i) items.insert(items.end(), a.items().begin(), a.items().end());
  return NewSequence(budget, a.kind(), items);
}

bool Contains(Budget& budget, const Value& container, const Value& part) {
  if (container.is(Kind::kString)) {
    budget.Scan(container.text().size());
    return FindText(container.text(), StringIn(part, "\"in\" on a string")) != std::string::npos;
  }
  if (container.is(Kind::kDict))
    return part.is(Kind::kString) && FindEntry(budget, container.items(), part.text()) != nullptr;
  return std::ranges::any_of(Iterate(budget, container),
                             [&](const Value& item) { return Equal(budget, item, part); });
}

Value LoopAttribute(const Value& loop, std::string_view name) {
  const int64_t index = loop.state()[0].integer();
  const Values items = loop.state()[1].items();
  const int64_t left = std::ssize(items) - index - 1;
  if (name == "first") return Value::Bool(index == 0);
  if (name == "last") return Value::Bool(left == 0);
  if (name == "index0") return Value::Integer(index);
  if (name == "index") return Value::Integer(index + 1);
  if (name == "revindex0") return Value::Integer(left);
  if (name == "revindex") return Value::Integer(left + 1);
  if (name == "length") return Value::Integer(std::ssize(items));
  if (name == "previtem") return index > 0 ? items[index - 1] : Value::Undefined(name);
  if (name == "nextitem") return left > 0 ? items[index + 1] : Value::Undefined(name);
  Fail("\"loop.{}\" is not supported", name);
}

/// Returns the items that a slice takes.
ValueBuffer Sliced(Budget& budget, Values items, const Value& start, const Value& stop,
                   const Value& step) {
  const int64_t size = std::ssize(items);
  const int64_t stride =
      step.is(Kind::kNone) ? 1 : std::clamp(IntegerIn(step, "a slice"), -size - 1, size + 1);
  Require(stride != 0, "the step of a slice cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool low) {
    if (given.is(Kind::kNone)) return low ? lowest : lowest + size;
    const int64_t index = IntegerIn(given, "a slice");
    return std::clamp(index < 0 ? index + size : index, lowest, lowest + size);
  };
  ValueBuffer taken(&budget);
  const int64_t end = bound(stop, stride < 0);
  for (int64_t at = bound(start, stride > 0); stride > 0 ? at < end : at > end; at += stride)
    taken.push_back(items[at]);
  return taken;
}

/// Returns how many bytes come before the character at a slice's bound.
size_t OffsetOfBound(std::string_view text, int64_t index) {
  std::string_view rest = text;
  for (int64_t i = 0; i < index && !rest.empty(); ++i) TakeCharacter(rest);
  for (int64_t i = 0; i > index && !rest.empty(); --i) TakeLastCharacter(rest);
  return index < 0 ? rest.size() : text.size() - rest.size();
}

}  // namespace

std::optional<Operator> OperatorSpelled(std::string_view spelling) {
  const auto* found = std::ranges::find(kSpellings, spelling);
  if (found == kSpellings.end()) return std::nullopt;
  return static_cast<Operator>(found - kSpellings.begin());
}

Value Apply(Budget& budget, Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::kAdd:
      return Add(budget, a, b);
    case Operator::kMultiply:
      return Multiply(budget, a, b);
    case Operator::kConcatenate:
      return NewString(budget, {ToText(budget, a), ToText(budget, b)});
    case Operator::kEqual:
      return Value::Bool(Equal(budget, a, b));
    case Operator::kNotEqual:
      return Value::Bool(!Equal(budget, a, b));
    case Operator::kLess:
      return Value::Bool(Less(budget, a, b));
    case Operator::kLessOrEqual:
      return Value::Bool(Less(budget, a, b) || Equal(budget, a, b));
    case Operator::kGreater:
      return Value::Bool(Less(budget, b, a));
    case Operator::kGreaterOrEqual:
      return Value::Bool(Less(budget, b, a) || Equal(budget, a, b));
    case Operator::kIn:
      return Value::Bool(Contains(budget, b, a));
    case Operator::kNotIn:
      return Value::Bool(!Contains(budget, b, a));
    default:
      return Arithmetic(op, a, b);
  }
}

Value GetAttribute(Budget& budget, const Value& object, std::string_view name) {
  if (object.is(Kind::kUndefined)) Fail("{} has no \"{}\"", Describe(object), name);
  if (object.is(Kind::kLoop)) return LoopAttribute(object, name);
  if (FindMethod(object.kind(), name) != nullptr) return Value::Method(name);
  const Value* found = nullptr;
  if (object.is(Kind::kDict)) found = FindEntry(budget, object.items(), name);
  if (object.is(Kind::kNamespace)) found = FindEntry(budget, object.state(), name);
  return found != nullptr ? *found : Value::Undefined(name);
}

Value GetItem(Budget& budget, const Value& object, const Value& key) {
  if (key.is(Kind::kString)) {
    const Value* found =
        object.is(Kind::kDict) ? FindEntry(budget, object.items(), key.text()) : nullptr;
    return found != nullptr ? *found : GetAttribute(budget, object, key.text());
  }
  if (object.is(Kind::kUndefined)) Fail("{} has no items", Describe(object));
  const Value missing = Value::Undefined("item");
  const bool string = object.is(Kind::kString);
  if (!key.is_integral() || !(string || IsListOrTuple(object) || object.is(Kind::kRange)))
    return missing;
  if (string) budget.Scan(object.text().size());
  const auto size =
      static_cast<int64_t>(string ? CountCharacters(object.text()) : object.items().size());
  const int64_t index = key.integer() < 0 ? key.integer() + size : key.integer();
  if (index < 0 || index >= size) return missing;
  if (!string) return object.items()[index];
  std::string_view rest = object.text().substr(OffsetOfBound(object.text(), index));
  return Value::String(TakeCharacter(rest));
}

Value GetSlice(Budget& budget, const Value& object, const Value& start, const Value& stop,
               const Value& step) {
  if (IsListOrTuple(object) || object.is(Kind::kRange))
    return NewSequence(budget, object.kind(), Sliced(budget, object.items(), start, stop, step));
  if (!object.is(Kind::kString)) Fail("{} cannot be sliced", Describe(object));
  const std::string_view text = object.text();
  budget.Scan(text.size());
  if (step.is(Kind::kNone)) {
    const auto offset = [&](const Value& bound, size_t otherwise) {
      return bound.is(Kind::kNone) ? otherwise : OffsetOfBound(text, IntegerIn(bound, "a slice"));
    };
    const size_t first = offset(start, 0);
    return Value::String(text.substr(first, std::max(first, offset(stop, text.size())) - first));
  }
  TextBuffer joined(&budget);
  for (const Value& character : Sliced(budget, Iterate(budget, object), start, stop, step))
    joined += character.text();
  return NewString(budget, {joined});
}

}  // namespace singa::data::jinja
