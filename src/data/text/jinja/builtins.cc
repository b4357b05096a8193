#include "data/text/jinja/builtins.h"

#include <algorithm>

#include "core/check.h"

namespace singa::data::jinja {

Value Call::At(size_t index) const {
  const std::optional<Value>& argument = bound.at(index);
  if (!argument) Fail("\"{}\" needs at least {} argument(s)", name, index + 1);
  return *argument;
}

Value Invoke(const Builtin& builtin, Call call) {
  call.name = builtin.name;
  call.budget.Step();
  const auto& parameters = builtin.parameters;
  if (parameters.front() == "*") return builtin.function(call);
  const auto [positional, named] = call.arguments;
  for (size_t at = 0; at < positional.size(); ++at) {
    Require(at < kMaxParameters && !parameters.at(at).empty(),
            "\"{}\" with {} argument(s) is not supported", call.name, positional.size());
    call.bound.at(at) = positional[at];
  }
  for (size_t at = 0; at < named.size(); at += 2) {
    const size_t index = std::ranges::find(parameters, named[at].text()) - parameters.begin();
    Require(index < kMaxParameters, "the argument \"{}\" of \"{}\" is not supported",
            named[at].text(), call.name);
    Require(!call.bound.at(index), "\"{}\" is given \"{}\" twice", call.name, named[at].text());
    call.bound.at(index) = named[at + 1];
  }
  return builtin.function(call);
}

const Builtin* FindIn(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

const Builtin& FilterNamed(std::string_view name) {
  const Builtin* filter = FindFilter(name);
  if (filter == nullptr) Fail("the filter \"{}\" is not supported", name);
  return *filter;
}

const Builtin& TestNamed(std::string_view name) {
  const Builtin* test = FindTest(name);
  if (test == nullptr) Fail("the test \"{}\" is not supported", name);
  return *test;
}

}  // namespace singa::data::jinja
