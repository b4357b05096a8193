// Jinja's tests, as in `content is string`.

#include "data/text/jinja/builtins.h"
#include "data/text/jinja/operators.h"

namespace singa::data::jinja {
namespace {

template <Kind... kKinds>
Value IsOfKind(const Call& call) {
  return Value::Bool((call.self.is(kKinds) || ...));
}

template <bool kWanted>
Value IsExactly(const Call& call) {
  return Value::Bool(call.self.is(Kind::kBool) && IsTrue(call.self) == kWanted);
}

template <Operator kOperator>
Value Compares(const Call& call) {
  return Apply(call.budget, kOperator, call.self, call.At(0));
}

Value HasRemainder(const Call& call, const Value& divisor, int64_t remainder) {
  return Value::Bool(Apply(call.budget, Operator::kModulo, call.self, divisor).integer() ==
                     remainder);
}

constexpr auto kTests = std::to_array<Builtin>({
    {"defined", [](const Call& call) { return Value::Bool(!call.self.is(Kind::kUndefined)); }},
    {"undefined", IsOfKind<Kind::kUndefined>},
    {"none", IsOfKind<Kind::kNone>},
    {"boolean", IsOfKind<Kind::kBool>},
    {"true", IsExactly<true>},
    {"false", IsExactly<false>},
    {"integer", IsOfKind<Kind::kInteger>},
    {"float", IsOfKind<Kind::kFloat>},
    {"number", IsOfKind<Kind::kBool, Kind::kInteger, Kind::kFloat>},
    {"string", IsOfKind<Kind::kString>},
    {"mapping", IsOfKind<Kind::kDict>},
    {"sequence", IsOfKind<Kind::kUndefined, Kind::kString, Kind::kList, Kind::kTuple, Kind::kRange,
                          Kind::kDict>},
    {"iterable", IsOfKind<Kind::kUndefined, Kind::kString, Kind::kList, Kind::kTuple, Kind::kRange,
                          Kind::kView, Kind::kGenerator, Kind::kDict, Kind::kLoop>},
    {"even", [](const Call& call) { return HasRemainder(call, Value::Integer(2), 0); }},
    {"odd", [](const Call& call) { return HasRemainder(call, Value::Integer(2), 1); }},
    {"divisibleby", [](const Call& call) { return HasRemainder(call, call.At(0), 0); }, {"num"}},
    {"in", Compares<Operator::kIn>, {"seq"}},
    {"equalto", Compares<Operator::kEqual>, {"other"}},
    {"eq", Compares<Operator::kEqual>, {"other"}},
    {"==", Compares<Operator::kEqual>, {"other"}},
    {"ne", Compares<Operator::kNotEqual>, {"other"}},
    {"!=", Compares<Operator::kNotEqual>, {"other"}},
    {"lt", Compares<Operator::kLess>, {"other"}},
    {"<", Compares<Operator::kLess>, {"other"}},
    {"le", Compares<Operator::kLessOrEqual>, {"other"}},
    {"<=", Compares<Operator::kLessOrEqual>, {"other"}},
    {"gt", Compares<Operator::kGreater>, {"other"}},
    {">", Compares<Operator::kGreater>, {"other"}},
    {"ge", Compares<Operator::kGreaterOrEqual>, {"other"}},
    {">=", Compares<Operator::kGreaterOrEqual>, {"other"}},
});

}  // namespace

const Builtin* FindTest(std::string_view name) { return FindIn(kTests, name); }

}  // namespace singa::data::jinja
