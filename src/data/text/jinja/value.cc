#include "data/text/jinja/value.h"

#include <algorithm>
#include <array>
#include <memory>

#include "core/check.h"
#include "data/text/jinja/strings.h"

namespace singa::data::jinja {
namespace {

bool EqualDicts(Budget& budget, Values a, Values b) {
  if (a.size() != b.size()) return false;
  for (size_t at = 0; at < a.size(); at += 2) {
    const Value* other = FindEntry(budget, b, a[at].text());
    if (other == nullptr || !Equal(budget, a[at + 1], *other)) return false;
  }
  return true;
}

}  // namespace

Value Value::Markup(std::string_view text) {
  Value value = String(text);
  value.markup_ = true;
  return value;
}

Value Value::Macro(const Node& definition) {
  Value value(Kind::kMacro, 0);
  value.macro_ = &definition;
  return value;
}

Value Value::Of(Kind kind, Values items) {
  Value value(kind, std::ssize(items));
  value.items_ = items.data();
  return value;
}

Value Value::WithState(Budget& budget, Kind kind, Values state) {
  Value value(kind, 0);
  value.state_ = std::pmr::polymorphic_allocator<>(&budget).new_object<ValueBuffer>(state.begin(),
                                                                                    state.end());
  return value;
}

Value NewString(Budget& budget, std::initializer_list<std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  char* const text = static_cast<char*>(budget.allocate(size + 1, 1));
  char* end = text;
  for (const std::string_view part : parts) end = std::copy(part.begin(), part.end(), end);
  return Value::String({text, size});
}

Value NewSequence(Budget& budget, Kind kind, Values items) {
  if (kind == Kind::kGenerator) {
    const Value generator = Value::WithState(budget, kind, items);
    std::ranges::reverse(generator.state());
    return generator;
  }
  if (items.empty()) return Value::Of(kind, {});
  auto* const copy = static_cast<Value*>(budget.allocate(items.size_bytes(), alignof(Value)));
  std::uninitialized_copy(items.begin(), items.end(), copy);
  return Value::Of(kind, {copy, items.size()});
}

std::string Describe(const Value& value) {
  if (value.is(Kind::kUndefined))
    return fmt::format("the undefined \"{}\"", value.text().substr(0, 80));
  constexpr std::array kNames = {
      "",        "none",       "a boolean",     "an integer",  "a float", "a string",    "a list",
      "a tuple", "a range",    "a dict's view", "a generator", "a dict",  "a namespace", "a loop",
      "a macro", "a function", "a method"};
  return kNames.at(static_cast<size_t>(value.kind()));
}

std::string_view StringIn(const Value& value, std::string_view purpose) {
  if (!value.is(Kind::kString)) Fail("{} needs a string, and got {}", purpose, Describe(value));
  return value.text();
}

int64_t IntegerIn(const Value& value, std::string_view purpose) {
  if (!value.is_integral()) Fail("{} needs an integer, and got {}", purpose, Describe(value));
  return value.integer();
}

bool IsTrue(const Value& value) {
  if (value.is(Kind::kUndefined) || value.is(Kind::kNone)) return false;
  if (value.is_number()) return value.real() != 0;
  if (value.is(Kind::kString)) return !value.text().empty();
  return !(value.has_items() || value.is(Kind::kDict)) || !value.items().empty();
}

bool Equal(Budget& budget, const Value& a, const Value& b) {
  const Budget::Level level(budget);
  if (a.is_integral() && b.is_integral()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.real() == b.real();
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case Kind::kUndefined:
    case Kind::kNone:
      return true;
    case Kind::kString:
      if (a.text().size() == b.text().size()) budget.Scan(a.text().size());
      return a.text() == b.text();
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kRange:
      return std::ranges::equal(a.items(), b.items(), [&](const Value& x, const Value& y) {
        return Equal(budget, x, y);
      });
    case Kind::kDict:
      return EqualDicts(budget, a.items(), b.items());
    default:
      Fail("comparing {} with another is not supported", Describe(a));
  }
}

bool Less(Budget& budget, const Value& a, const Value& b) {
  const Budget::Level level(budget);
  if (a.is_integral() && b.is_integral()) return a.integer() < b.integer();
  if (a.is_number() && b.is_number()) return a.real() < b.real();
  if (a.kind() != b.kind() || !(a.is(Kind::kString) || a.is(Kind::kList) || a.is(Kind::kTuple)))
    Fail("{} and {} have no order", Describe(a), Describe(b));
  if (a.is(Kind::kString)) {
    budget.Scan(std::min(a.text().size(), b.text().size()));
    return a.text() < b.text();
  }
  const Values left = a.items();
  const Values right = b.items();
  for (size_t at = 0; at < std::min(left.size(), right.size()); ++at) {
    if (!Equal(budget, left[at], right[at])) return Less(budget, left[at], right[at]);
  }
  return left.size() < right.size();
}

const Value* FindEntry(Budget& budget, Values entries, std::string_view key) {
  for (size_t at = 0; at < entries.size(); at += 2) {
    const std::string_view other = entries[at].text();
    budget.Scan(other.size() == key.size() ? key.size() : 0);
    if (other == key) return &entries[at + 1];
  }
  return nullptr;
}

void SetEntry(Budget& budget, ValueBuffer& entries, const Value& key, const Value& value) {
  if (const Value* found = FindEntry(budget, entries, StringIn(key, "a dict's key"))) {
    entries[found - entries.data()] = value;
  } else {
    entries.insert(entries.end(), {key, value});
  }
}

Values PairsOf(Budget& budget, const Value& dict) {
  if (!dict.is(Kind::kDict)) Fail("only a dict has items, and this is {}", Describe(dict));
  ValueBuffer pairs(&budget);
  for (size_t at = 0; at < dict.items().size(); at += 2)
    pairs.push_back(Value::Of(Kind::kTuple, dict.items().subspan(at, 2)));
  return NewSequence(budget, Kind::kList, pairs).items();
}

Values Iterate(Budget& budget, const Value& value) {
  if (value.has_items()) return value.items();
  ValueBuffer items(&budget);
  if (value.is(Kind::kString)) {
    for (std::string_view rest = value.text(); !rest.empty();)
      items.push_back(Value::String(TakeCharacter(rest)));
  } else if (value.is(Kind::kDict)) {
    for (size_t at = 0; at < value.items().size(); at += 2) items.push_back(value.items()[at]);
  } else if (value.is(Kind::kGenerator)) {
    items.assign(value.state().rbegin(), value.state().rend());
    value.state().clear();
  } else if (!value.is(Kind::kUndefined)) {
    Fail("{} cannot be looped over", Describe(value));
  }
  return NewSequence(budget, Kind::kList, items).items();
}

}  // namespace singa::data::jinja
