// The global functions: some of Jinja's, and the two that transformers adds.

#include <clocale>
#include <ctime>

#include "core/check.h"
#include "core/printable.h"
#include "data/text/jinja/builtins.h"
#include "data/text/jinja/printing.h"

namespace singa::data::jinja {
namespace {

Values NamedOnly(const Call& call) {
  Require(call.arguments.positional.empty(), "\"{}\" is supported only with named arguments",
          call.name);
  return call.arguments.named;
}

Value NamespaceFunction(const Call& call) {
  return Value::WithState(call.budget, Kind::kNamespace, NamedOnly(call));
}

Value DictFunction(const Call& call) {
  return NewSequence(call.budget, Kind::kDict, NamedOnly(call));
}

Value RangeFunction(const Call& call) {
  constexpr size_t kMaxRange = 100'000;  // As in Jinja's sandbox.
  const bool has_start = call.bound[1].has_value();
  const int64_t stop = IntegerIn(call.At(has_start ? 1 : 0), call.name);
  const int64_t step = IntegerIn(call.Or(2, Value::Integer(1)), call.name);
  Require(step != 0, "the step of a range cannot be zero");
  ValueBuffer items(&call.budget);
  int64_t at = has_start ? IntegerIn(call.At(0), call.name) : 0;
  while (step > 0 ? at < stop : at > stop) {
    Require(items.size() < kMaxRange, "a range has at most {} items", kMaxRange);
    items.push_back(Value::Integer(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return NewSequence(call.budget, Kind::kRange, items);
}

Value RaiseException(const Call& call) {
  Fail("the template refuses this chat: {}",
       Printable(ToText(call.budget, call.At(0)).substr(0, 1000)));
}

/// The time of day is always midnight, and the names of days and months are English.
Value StrftimeNow(const Call& call) {
  const std::chrono::sys_days day = call.today;
  const std::time_t seconds = std::chrono::seconds(day.time_since_epoch()).count();
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  static const locale_t english = newlocale(LC_ALL_MASK, "C", nullptr);
  TextBuffer text(&call.budget);
  for (std::string_view rest = call.Text(0); !rest.empty();) {
    call.budget.Step();
    if (!rest.starts_with('%')) {
      text += rest.front();
      rest.remove_prefix(1);
      continue;
    }
    const size_t size = rest.starts_with("%-") ? 3 : 2;
    const std::string directive(rest.substr(0, size));
    Require(directive.size() == size &&
                std::string_view("aAbBcCdDeFGhHIjmMpRSTuUVwWxXyY%").find(directive.back()) !=
                    std::string_view::npos,
            "\"{}\" in strftime_now is not supported", directive);
    std::array<char, 64> field{};
    text.append(field.data(),
                strftime_l(field.data(), field.size(), directive.c_str(), &fields, english));
    rest.remove_prefix(size);
  }
  return NewString(call.budget, {text});
}

constexpr auto kFunctions = std::to_array<Builtin>({
    {"namespace", NamespaceFunction, {"*"}},
    {"dict", DictFunction, {"*"}},
    {"range", RangeFunction, {"start", "stop", "step"}},
    {"raise_exception", RaiseException, {"message"}},
    {"strftime_now", StrftimeNow, {"format"}},
});

}  // namespace

const Builtin* FindFunction(std::string_view name) { return FindIn(kFunctions, name); }

}  // namespace singa::data::jinja
