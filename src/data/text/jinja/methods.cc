// The methods of strings and dicts. As in transformers' sandbox, none changes its object.

#include <algorithm>

#include "core/check.h"
#include "data/text/jinja/builtins.h"
#include "data/text/jinja/strings.h"

namespace singa::data::jinja {
namespace {

template <bool kLeft, bool kRight>
Value StripMethod(const Call& call) {
  std::string_view text = call.self.text();
  const bool spaces = call.Or(0, Value::None()).is(Kind::kNone);
  const std::string_view unwanted = spaces ? "" : call.Text(0);
  const auto strips = [&](std::string_view character) {
    call.budget.Scan(unwanted.size());
    return spaces ? IsSpace(character) : FindText(unwanted, character) != std::string_view::npos;
  };
  for (auto rest = text; kLeft && !rest.empty() && strips(TakeCharacter(rest));) text = rest;
  for (auto rest = text; kRight && !rest.empty() && strips(TakeLastCharacter(rest));) text = rest;
  return Value::String(text);
}

template <LetterCase kCase>
Value CaseMethod(const Call& call) {
  call.budget.Step(call.self.text().size());
  TextBuffer text(&call.budget);
  AppendInCase(call.self.text(), kCase, text);
  return NewString(call.budget, {text});
}

template <bool kAtStart>
Value AffixMethod(const Call& call) {
  const Value given = call.At(0);
  const Values affixes = given.is(Kind::kTuple) ? given.items() : Values(&given, 1);
  return Value::Bool(std::ranges::any_of(affixes, [&](const Value& value) {
    const std::string_view affix = StringIn(value, call.name);
    call.budget.Scan(affix.size());
    return kAtStart ? call.self.text().starts_with(affix) : call.self.text().ends_with(affix);
  }));
}

/// Reads an argument that limits a count, where a negative number is no limit.
size_t LimitIn(const Call& call, size_t index) {
  const Value given = call.Or(index, Value::None());
  const int64_t limit = given.is(Kind::kNone) ? -1 : IntegerIn(given, call.name);
  return limit < 0 ? SIZE_MAX : limit;
}

ValueBuffer SplitAtSpaces(Budget& budget, std::string_view text, size_t most) {
  budget.Step(text.size());
  ValueBuffer words(&budget);
  for (text = StripLeft(text); !text.empty() && words.size() < most; text = StripLeft(text)) {
    const std::string_view start = text;
    for (auto rest = text; !rest.empty() && !IsSpace(TakeCharacter(rest));) text = rest;
    words.push_back(Value::String(start.substr(0, start.size() - text.size())));
  }
  if (!text.empty()) words.push_back(Value::String(text));
  return words;
}

ValueBuffer SplitAt(const Call& call, std::string_view separator, size_t most) {
  Require(!separator.empty(), "\"{}\" with an empty string is not supported", call.name);
  std::string_view text = call.self.text();
  call.budget.Scan(text.size());
  ValueBuffer parts(&call.budget);
  for (size_t at = FindText(text, separator); at != std::string_view::npos && parts.size() < most;
       at = FindText(text, separator)) {
    parts.push_back(Value::String(text.substr(0, at)));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(Value::String(text));
  return parts;
}

Value SplitMethod(const Call& call) {
  const size_t most = LimitIn(call, 1);
  return NewSequence(call.budget, Kind::kList,
                     call.Or(0, Value::None()).is(Kind::kNone)
                         ? SplitAtSpaces(call.budget, call.self.text(), most)
                         : SplitAt(call, call.Text(0), most));
}

Value Joined(Budget& budget, Values parts, std::string_view separator) {
  budget.Step(parts.size());
  TextBuffer text(&budget);
  for (const Value& part : parts) {
    if (&part != parts.data()) text += separator;
    text += StringIn(part, "join");
  }
  return NewString(budget, {text});
}

Value JoinMethod(const Call& call) {
  return Joined(call.budget, Iterate(call.budget, call.At(0)), call.self.text());
}

Value ReplaceMethod(const Call& call) {
  return Joined(call.budget, SplitAt(call, call.Text(0), LimitIn(call, 2)), call.Text(1));
}

Value CountMethod(const Call& call) {
  return Value::Integer(std::ssize(SplitAt(call, call.Text(0), SIZE_MAX)) - 1);
}

Value FindTextMethod(const Call& call) {
  const std::string_view text = call.self.text();
  call.budget.Scan(text.size());
  const size_t at = FindText(text, call.Text(0));
  if (at == std::string_view::npos) return Value::Integer(-1);
  return Value::Integer(static_cast<int64_t>(CountCharacters(text.substr(0, at))));
}

Value GetMethod(const Call& call) {
  const Value key = call.At(0);
  const Value* found =
      key.is(Kind::kString) ? FindEntry(call.budget, call.self.items(), key.text()) : nullptr;
  return found != nullptr ? *found : call.Or(1, Value::None());
}

Value ItemsMethod(const Call& call) {
  return Value::Of(Kind::kView, PairsOf(call.budget, call.self));
}

Value KeysMethod(const Call& call) {
  return Value::Of(Kind::kView, Iterate(call.budget, call.self));
}

Value ValuesMethod(const Call& call) {
  ValueBuffer values(&call.budget);
  for (const Value& pair : PairsOf(call.budget, call.self)) values.push_back(pair.items()[1]);
  return NewSequence(call.budget, Kind::kView, values);
}

constexpr auto kStringMethods = std::to_array<Builtin>({
    {"strip", StripMethod<true, true>, {"chars"}},
    {"lstrip", StripMethod<true, false>, {"chars"}},
    {"rstrip", StripMethod<false, true>, {"chars"}},
    {"startswith", AffixMethod<true>, {"prefix"}},
    {"endswith", AffixMethod<false>, {"suffix"}},
    {"split", SplitMethod, {"sep", "maxsplit"}},
    {"replace", ReplaceMethod, {"old", "new", "count"}},
    {"join", JoinMethod, {"iterable"}},
    {"count", CountMethod, {"sub"}},
    {"find", FindTextMethod, {"sub"}},
    {"lower", CaseMethod<LetterCase::kLower>},
    {"upper", CaseMethod<LetterCase::kUpper>},
    {"capitalize", CaseMethod<LetterCase::kCapitalized>},
    {"title", CaseMethod<LetterCase::kTitleMethod>},
});

constexpr auto kDictMethods = std::to_array<Builtin>({
    {"get", GetMethod, {"key", "default"}},
    {"items", ItemsMethod},
    {"keys", KeysMethod},
    {"values", ValuesMethod},
});

}  // namespace

const Builtin* FindMethod(Kind kind, std::string_view name) {
  if (kind == Kind::kString) return FindIn(kStringMethods, name);
  return kind == Kind::kDict ? FindIn(kDictMethods, name) : nullptr;
}

}  // namespace singa::data::jinja
