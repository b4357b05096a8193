#include "data/formats/json_column.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "core/text.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

std::string Abridged(const nlohmann::json& value) {
  constexpr size_t kMost = 40;
  const std::string text = value.dump(-1, ' ', true);
  return text.size() <= kMost ? text : text.substr(0, kMost) + "...";
}

}  // namespace

void JsonColumn::Append(const nlohmann::json& object) {
  const auto found = object.find(key_);
  if (found == object.end()) {
    std::vector<std::string> keys;
    for (const auto& entry : object.items()) keys.push_back(entry.key());
    Fail("this object has no \"{}\"; {}", key_, keys.empty() ? "it is empty" : Suggest(key_, keys));
  }
  if (!shape_) {
    shape_.emplace();
    for (const nlohmann::json* level = &*found; level->is_array() && !level->empty();
         level = &level->front())
      shape_->push_back(std::ssize(*level));
    Require(shape_->size() + 2 <= Shape::kMaxRank,
            "the lists of \"{}\" are nested more than {} deep", key_, Shape::kMaxRank - 2);
  }
  Require(!found->is_array() || !found->empty(),
          "\"{}\" is an empty list, and needs at least one value", key_);
  if (!shape_->empty() && found->is_array())
    values_.lengths.push_back(shape_->front() = std::ssize(*found));
  AddValues(*found, *shape_);
  starts_.push_back(std::ssize(values_.reals) + std::ssize(values_.integers) + std::ssize(names_));
}

void JsonColumn::AddValues(const nlohmann::json& value, std::span<const int64_t> shape) {
  if (shape.empty()) {
    AddValue(value);
    return;
  }
  if (!value.is_array() || std::ssize(value) != shape.front()) {
    Fail("\"{}\" has {} where a list of {} is due; only its outermost list may vary in length",
         key_, Abridged(value), shape.front());
  }
  for (const nlohmann::json& each : value) AddValues(each, shape.subspan(1));
}

void JsonColumn::AddValue(const nlohmann::json& value) {
  const auto add = [&](auto& values, auto next) {
    io::Reserve(source_, values, values.size() + 1);
    values.push_back(std::move(next));
  };
  if (takes_ == Takes::kRealsOrNames && values_.reals.empty() &&
      (value.is_string() || !names_.empty())) {
    if (!value.is_string())
      Fail("\"{}\" has {}, but its earlier values are strings", key_, Abridged(value));
    add(names_, value.get<std::string>());
    return;
  }
  if (value.is_string()) {
    // JavaScript writes large ids so.
    const auto number = nlohmann::json::parse(value.get_ref<const std::string&>(), nullptr, false);
    if (number.is_number()) {
      AddValue(number);
      return;
    }
  }
  if (!value.is_number() && !value.is_boolean())
    Fail("\"{}\" has {} where a number is due{}", key_, Abridged(value),
         value.is_string()
             ? "; only the labels, which a loss reads as \"INPUT:labels\", can be names"
             : "");
  const double real =
      value.is_boolean() ? static_cast<double>(value.get<bool>()) : value.get<double>();
  if (takes_ != Takes::kIntegers) {
    Require(std::fabs(real) <= std::numeric_limits<float>::max(),
            "\"{}\" has {}, which is too large for a float32", key_, real);
    add(values_.reals, static_cast<float>(real));
  } else if (value.is_number_integer() &&
             (!value.is_number_unsigned() || std::in_range<int64_t>(value.get<uint64_t>()))) {
    add(values_.integers, value.get<int64_t>());
  } else {
    Require(real == std::floor(real) && std::fabs(real) < 0x1p53,
            "\"{}\" has {}, but its values are 64-bit integers", key_, real);
    add(values_.integers, static_cast<int64_t>(real));
  }
}

Shape JsonColumn::shape() const {
  Shape longest;
  for (const int64_t size : shape_.value_or(std::vector<int64_t>())) longest.push_back(size);
  if (longest.rank() > 0) longest[0] = std::ranges::max(values_.lengths);
  return longest;
}

}  // namespace singa::data
