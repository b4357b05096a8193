// From the words of a `user_conf` block to the members that a class has declared.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "core/check.h"
#include "core/text.h"
#include "io/prototxt/user_conf.h"
#include "net/user/user_types.h"

namespace singa {
namespace {

template <typename T>
constexpr bool kIsList = false;
template <typename T>
constexpr bool kIsList<std::vector<T>> = true;

template <typename T>
std::string NounOf() {
  if constexpr (kIsList<T>) {
    return "list of " + NounOf<typename T::value_type>() + "s";
  } else if constexpr (std::is_same_v<T, bool>) {
    return "true or false";
  } else if constexpr (std::is_arithmetic_v<T>) {
    return std::is_integral_v<T> ? "whole number" : "number";
  } else {
    return std::is_same_v<T, std::string> ? "string" : "path";
  }
}

template <typename T>
std::string TextOf(const T& value) {
  if constexpr (kIsList<T>) {
    std::vector<std::string> items;
    items.reserve(value.size());
    for (const auto& item : value) items.push_back(TextOf(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  } else if constexpr (std::is_arithmetic_v<T>) {
    return fmt::format("{}", value);
  } else {
    return io::Quoted(value);
  }
}

template <typename T>
T ParseNumber(const Option& option, const std::string& word) {
  const char* end = word.data() + word.size();
  if (std::is_floating_point_v<T> && (word.ends_with('f') || word.ends_with('F'))) --end;
  T value{};
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  Require(error != std::errc::result_out_of_range, "{} is {}, which is out of range", option.name,
          word);
  Require(error == std::errc() && stop == end && std::isfinite(value), "{} takes a {}, not {}",
          option.name, NounOf<T>(), word);
  // A bound is rounded as the value is, so that a float's 0.1 is at most 0.1.
  using Bound = std::conditional_t<std::is_floating_point_v<T>, T, double>;
  const bool low = static_cast<Bound>(value) < static_cast<Bound>(option.min);
  Require(!low && static_cast<Bound>(value) <= static_cast<Bound>(option.max),
          "{} is {}, and must be at {} {}", option.name, word, low ? "least" : "most",
          low ? option.min : option.max);
  return value;
}

template <typename T>
T Parse(const Option& option, const std::string& word) {
  if constexpr (std::is_same_v<T, bool>) {
    const bool yes = word == "true" || word == "True" || word == "t" || word == "1";
    Require(yes || word == "false" || word == "False" || word == "f" || word == "0",
            "{} takes true or false, not {}", option.name, word);
    return yes;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return ParseNumber<T>(option, word);
  } else {
    std::string text = io::Unquoted(word);
    Require(option.choices.empty() || std::ranges::count(option.choices, text) > 0,
            "\"{}\" is not a valid {}; {}", text, option.name, Suggest(text, option.choices));
    return text;
  }
}

template <typename T>
void Assign(const Option& option, const UserOptionProto& written, T& member) {
  if constexpr (kIsList<T>) {
    member.clear();
    for (const std::string& word : written.value()) {
      member.push_back(Parse<typename T::value_type>(option, word));
    }
  } else {
    Require(written.value_size() == 1, "{} takes one value, and has {}", option.name,
            written.value_size());
    member = Parse<T>(option, written.value(0));
  }
}

}  // namespace

void Configure(Configurable& object, const std::string& type, const UserConfProto& conf) {
  const std::vector<Option> options = object.options();
  std::vector<std::string> names;
  names.reserve(options.size());
  for (const Option& option : options) names.push_back(option.name);
  for (const UserOptionProto& written : conf.option()) {
    WithinField("user_conf." + written.name(), "", [&] {
      const auto option = std::ranges::find(options, written.name(), &Option::name);
      Require(option != options.end(), "{} has no option \"{}\"; {}", type, written.name(),
              names.empty() ? "it declares none" : Suggest(written.name(), names));
      std::visit([&](auto* member) { Assign(*option, written, *member); }, option->value);
    });
  }
  for (const Option& option : options) {
    RequireField(!option.required ||
                     std::ranges::count(conf.option(), option.name, &UserOptionProto::name) > 0,
                 "user_conf", "{} needs user_conf {{ {}: ... }}", type, option.name);
  }
}

std::string TypeTextOf(const Option& option) {
  if (!option.choices.empty()) return fmt::format("{}", fmt::join(option.choices, " | "));
  return std::visit([]<typename T>(T*) { return NounOf<T>(); }, option.value);
}

std::string ValueTextOf(const Option& option) {
  return std::visit([](const auto* member) { return TextOf(*member); }, option.value);
}

}  // namespace singa
