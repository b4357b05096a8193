// Jinja's filters, with transformers' own `tojson`.

#include <cmath>
#include <map>

#include "core/check.h"
#include "data/text/jinja/builtins.h"
#include "data/text/jinja/operators.h"
#include "data/text/jinja/printing.h"
#include "data/text/jinja/strings.h"

namespace singa::data::jinja {
namespace {

Value StringOf(const Call& call, const Value& value) {
  return value.is(Kind::kString) ? value : Value::String(ToText(call.budget, value));
}

Value CallStringMethod(const Call& call, std::string_view method, const Value& self,
                       const Arguments& arguments = {}) {
  return Invoke(*FindMethod(Kind::kString, method), call.On(StringOf(call, self), arguments));
}

/// For a filter that is the method of its name.
Value MethodFilter(const Call& call) {
  return CallStringMethod(call, call.name, call.self, call.arguments);
}

Value TrimFilter(const Call& call) {
  return CallStringMethod(call, "strip", call.self, call.arguments);
}

Value TitleFilter(const Call& call) {
  const std::string_view given = ToText(call.budget, call.self);
  call.budget.Step(given.size());
  TextBuffer text(&call.budget);
  AppendInCase(given, LetterCase::kTitleFilter, text);
  return NewString(call.budget, {text});
}

/// An indent is given as its text, or as a number of spaces.
std::string_view IndentIn(const Call& call, const Value& indent) {
  if (indent.is(Kind::kString)) return indent.text();
  return Apply(call.budget, Operator::kMultiply, Value::String(" "), indent).text();
}

bool BreaksLine(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

Value IndentFilter(const Call& call) {
  const std::string_view indent = IndentIn(call, call.Or(0, Value::Integer(4)));
  std::string_view rest = StringIn(call.self, call.name);
  call.budget.Step(rest.size());
  TextBuffer text(call.Flag(1) ? indent : "", &call.budget);
  const bool indents_blank = call.Flag(2);
  for (bool starts_line = false; !rest.empty();) {
    const std::string_view character = TakeCharacter(rest);
    if (character == "\r" && (rest.empty() || rest.starts_with('\n'))) continue;
    const bool breaks = BreaksLine(CodePointOf(character));
    if (starts_line && !breaks && !indents_blank) text += indent;
    text += breaks ? "\n" : character;
    if (breaks && indents_blank) text += indent;
    starts_line = breaks;
  }
  return NewString(call.budget, {text});
}

Value ToJsonFilter(const Call& call) {
  JsonStyle style{.ensure_ascii = call.Flag(0), .sort_keys = call.Flag(3)};
  if (const Value indent = call.Or(1, Value::None()); !indent.is(Kind::kNone)) {
    style.indent = IndentIn(call, indent);
    style.item_separator = ",";
  }
  if (const Value given = call.Or(2, Value::None()); !given.is(Kind::kNone)) {
    const Values separators = Iterate(call.budget, given);
    Require(separators.size() == 2, "tojson needs two separators");
    style.item_separator = StringIn(separators[0], call.name);
    style.key_separator = StringIn(separators[1], call.name);
  }
  return ToJson(call.budget, call.self, style);
}

Value LengthFilter(const Call& call) {
  const Value& self = call.self;
  if (self.has_items()) return Value::Integer(std::ssize(self.items()));
  if (self.is(Kind::kDict)) return Value::Integer(std::ssize(self.items()) / 2);
  if (self.is(Kind::kUndefined)) return Value::Integer(0);
  if (!self.is(Kind::kString)) Fail("{} has no length", Describe(self));
  call.budget.Scan(self.text().size());
  return Value::Integer(static_cast<int64_t>(CountCharacters(self.text())));
}

Value DefaultFilter(const Call& call) {
  const bool missing = call.self.is(Kind::kUndefined) || (call.Flag(1) && !IsTrue(call.self));
  return missing ? call.Or(0, Value::String("")) : call.self;
}

Value IntFilter(const Call& call) {
  if (call.self.is(Kind::kUndefined)) Fail("{} is no number", Describe(call.self));
  if (call.self.is_integral()) return Value::Integer(call.self.integer());
  double real = call.self.is(Kind::kFloat) ? call.self.real() : NAN;
  if (call.self.is(Kind::kString)) {
    call.budget.Step(call.self.text().size());
    std::string_view text = StripRight(StripLeft(call.self.text()));
    if (text.starts_with('+')) text.remove_prefix(1);
    real = NumberSpelled<double>(text).value_or(NAN);
  }
  if (std::isnan(real)) return call.Or(0, Value::Integer(0));
  Require(std::abs(real) < 0x1p53, "\"int\" of a number this large is not supported");
  return Value::Integer(static_cast<int64_t>(real));
}

Value FirstFilter(const Call& call) {
  if (call.self.is(Kind::kGenerator) && !call.self.state().empty()) {
    const Value first = call.self.state().back();
    call.self.state().pop_back();
    return first;
  }
  const Values items = Iterate(call.budget, call.self);
  return items.empty() ? Value::Undefined("first item") : items.front();
}

Value LastFilter(const Call& call) {
  Require(!call.self.is(Kind::kGenerator), "a generator has no last item");
  const Values items = Iterate(call.budget, call.self);
  return items.empty() ? Value::Undefined("last item") : items.back();
}

Value ReverseFilter(const Call& call) {
  const Value none = Value::None();
  if (call.self.is(Kind::kString))
    return GetSlice(call.budget, call.self, none, none, Value::Integer(-1));
  const Values items = Iterate(call.budget, call.self);
  return NewSequence(call.budget, call.self.is(Kind::kGenerator) ? Kind::kList : Kind::kGenerator,
                     ValueBuffer(items.rbegin(), items.rend(), &call.budget));
}

Value ItemsFilter(const Call& call) {
  return NewSequence(call.budget, Kind::kGenerator,
                     call.self.is(Kind::kUndefined) ? Values() : PairsOf(call.budget, call.self));
}

/// Follows a path such as "function.name" or "0". A path of none gives the item itself. Unless
/// it is none, `fallback` stands in for each step that is missing.
Value FollowPath(Budget& budget, Value item, const Value& path,
                 const Value& fallback = Value::None()) {
  const auto step = [&](const Value& key) {
    const Value found = GetItem(budget, item, key);
    return found.is(Kind::kUndefined) && !fallback.is(Kind::kNone) ? fallback : found;
  };
  if (path.is(Kind::kNone)) return item;
  if (!path.is(Kind::kString)) return step(path);
  budget.Step(path.text().size());
  for (std::string_view rest = path.text();;) {
    const std::string_view part = rest.substr(0, rest.find('.'));
    const std::optional<uint32_t> index = NumberSpelled<uint32_t>(part);
    item = step(index ? Value::Integer(*index) : Value::String(part));
    if (part.size() == rest.size()) return item;
    rest.remove_prefix(part.size() + 1);
  }
}

Value JoinFilter(const Call& call) {
  ValueBuffer texts(&call.budget);
  for (const Value& item : Iterate(call.budget, call.self))
    texts.push_back(StringOf(call, FollowPath(call.budget, item, call.Or(1, Value::None()))));
  const Value list = Value::Of(Kind::kList, texts);
  return CallStringMethod(call, "join", call.Or(0, Value::String("")), {{&list, 1}});
}

/// `map` and `select` take anything that is false, such as none, as having no items.
Values ItemsUnlessFalse(const Call& call) {
  return IsTrue(call.self) ? Iterate(call.budget, call.self) : Values();
}

Value MapFilter(const Call& call) {
  const Budget::Level level(call.budget);
  const auto [positional, named] = call.arguments;
  const Value* path = FindEntry(call.budget, named, "attribute");
  const Value* fallback = FindEntry(call.budget, named, "default");
  Require(!positional.empty() || path != nullptr, "\"map\" needs a filter or an attribute");
  ValueBuffer results(&call.budget);
  for (const Value& item : ItemsUnlessFalse(call)) {
    if (positional.empty()) {
      call.budget.Step();
      results.push_back(
          FollowPath(call.budget, item, *path, fallback != nullptr ? *fallback : Value::None()));
    } else {
      results.push_back(Invoke(FilterNamed(StringIn(positional[0], call.name)),
                               call.On(item, {positional.subspan(1), named})));
    }
  }
  return NewSequence(call.budget, Kind::kGenerator, results);
}

template <bool kKeeps, bool kByAttribute>
Value SelectFilter(const Call& call) {
  Values rest = call.arguments.positional;
  Require(!kByAttribute || !rest.empty(), "\"{}\" needs an attribute", call.name);
  const Value path = kByAttribute ? rest[0] : Value::None();
  if (kByAttribute) rest = rest.subspan(1);
  ValueBuffer kept(&call.budget);
  for (const Value& item : ItemsUnlessFalse(call)) {
    call.budget.Step();
    Value verdict = FollowPath(call.budget, item, path);
    if (!rest.empty()) {
      verdict = Invoke(TestNamed(StringIn(rest[0], call.name)),
                       call.On(verdict, {rest.subspan(1), call.arguments.named}));
    }
    if (IsTrue(verdict) == kKeeps) kept.push_back(item);
  }
  return NewSequence(call.budget, Kind::kGenerator, kept);
}

Value SortKey(const Call& call, const Value& item, const Value& path, bool case_sensitive) {
  const Value key = FollowPath(call.budget, item, path);
  return key.is(Kind::kString) && !case_sensitive ? CallStringMethod(call, "lower", key) : key;
}

Value Sorted(const Call& call, Values items, const Value& path, bool case_sensitive, bool reverse) {
  const auto before = [&](const Value& a, const Value& b) {
    return reverse ? Less(call.budget, b, a) : Less(call.budget, a, b);
  };
  // A tree keeps equal items in their order, and stays sound with keys such as NaN that have none.
  std::pmr::multimap<Value, Value, decltype(before)> keyed(before, &call.budget);
  for (const Value& item : items) keyed.emplace(SortKey(call, item, path, case_sensitive), item);
  ValueBuffer sorted(&call.budget);
  for (const auto& [key, item] : keyed) sorted.push_back(item);
  return NewSequence(call.budget, Kind::kList, sorted);
}

Value SortFilter(const Call& call) {
  const Value path = call.Or(2, Value::None());
  Require(!path.is(Kind::kString) || path.text().find(',') == std::string_view::npos,
          "sorting by several attributes is not supported");
  return Sorted(call, Iterate(call.budget, call.self), path, call.Flag(1), call.Flag(0));
}

Value DictSortFilter(const Call& call) {
  const std::string_view by = StringIn(call.Or(1, Value::String("key")), call.name);
  Require(by == "key" || by == "value", R"(dictsort sorts by "key" or by "value")");
  return Sorted(call, PairsOf(call.budget, call.self), Value::Integer(by == "key" ? 0 : 1),
                call.Flag(0), call.Flag(2));
}

Value UniqueFilter(const Call& call) {
  ValueBuffer keys(&call.budget);
  ValueBuffer kept(&call.budget);
  for (const Value& item : Iterate(call.budget, call.self)) {
    const Value key = SortKey(call, item, call.Or(1, Value::None()), call.Flag(0));
    if (IsTrue(Apply(call.budget, Operator::kIn, key, Value::Of(Kind::kList, keys)))) continue;
    keys.push_back(key);
    kept.push_back(item);
  }
  return NewSequence(call.budget, Kind::kGenerator, kept);
}

constexpr auto kFilters = std::to_array<Builtin>({
    {"trim", TrimFilter, {"chars"}},
    {"lower", MethodFilter},
    {"upper", MethodFilter},
    {"capitalize", MethodFilter},
    {"replace", MethodFilter, {"old", "new", "count"}},
    {"title", TitleFilter},
    {"indent", IndentFilter, {"width", "first", "blank"}},
    {"string", [](const Call& call) { return StringOf(call, call.self); }},
    {"safe", [](const Call& call) { return Value::Markup(ToText(call.budget, call.self)); }},
    {"tojson", ToJsonFilter, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"int", IntFilter, {"default"}},
    {"default", DefaultFilter, {"default_value", "boolean"}},
    {"d", DefaultFilter, {"default_value", "boolean"}},
    {"length", LengthFilter},
    {"count", LengthFilter},
    {"list",
     [](const Call& call) { return Value::Of(Kind::kList, Iterate(call.budget, call.self)); }},
    {"first", FirstFilter},
    {"last", LastFilter},
    {"reverse", ReverseFilter},
    {"items", ItemsFilter},
    {"join", JoinFilter, {"d", "attribute"}},
    {"map", MapFilter, {"*"}},
    {"select", SelectFilter<true, false>, {"*"}},
    {"reject", SelectFilter<false, false>, {"*"}},
    {"selectattr", SelectFilter<true, true>, {"*"}},
    {"rejectattr", SelectFilter<false, true>, {"*"}},
    {"sort", SortFilter, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", DictSortFilter, {"case_sensitive", "by", "reverse"}},
    {"unique", UniqueFilter, {"case_sensitive", "attribute"}},
});

}  // namespace

const Builtin* FindFilter(std::string_view name) { return FindIn(kFilters, name); }

}  // namespace singa::data::jinja
