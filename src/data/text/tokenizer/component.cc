#include "data/text/tokenizer/component.h"

#include <nlohmann/json.hpp>

#include "core/check.h"
#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {

Component::Component(const nlohmann::json& value, std::string path)
    : value_(&value), path_(std::move(path)) {}

bool Component::IsNull() const { return value_->is_null(); }
bool Component::IsList() const { return value_->is_array(); }

Component Component::operator[](std::string_view key) const {
  static const nlohmann::json absent;
  if (!value_->is_object()) Refuse("it must be an object");
  const auto found = value_->find(std::string(key));
  return {found == value_->end() ? absent : *found, JoinPath(path_, key)};
}

std::vector<Component> Component::Items() const {
  if (!value_->is_array()) Refuse("it must be a list");
  std::vector<Component> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_)
    items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
  return items;
}

const std::string& Component::Text() const {
  if (!value_->is_string()) Refuse("it must be a string");
  return value_->get_ref<const std::string&>();
}

std::string Component::TextOr(std::string_view otherwise) const {
  return IsNull() ? std::string(otherwise) : Text();
}

const std::string& Component::Character() const {
  const std::string& text = Text();
  if (text.empty() || FirstCharacter(text).length != text.size())
    Refuse("it must be one character");
  return text;
}

bool Component::Flag(std::optional<bool> otherwise) const {
  if (IsNull() && otherwise) return *otherwise;
  if (!value_->is_boolean()) Refuse("it must be true or false");
  return value_->get<bool>();
}

double Component::Real() const {
  if (!value_->is_number()) Refuse("it must be a number");
  return value_->get<double>();
}

int32_t Component::Below(int64_t end) const {
  if (!value_->is_number_unsigned() || value_->get<uint64_t>() >= static_cast<uint64_t>(end))
    Refuse(fmt::format("it must be a whole number from 0 to {}", end - 1));
  return value_->get<int32_t>();
}

std::vector<Component> Component::Steps(std::string_view key) const {
  constexpr size_t kMostSteps = 32;
  if (IsNull()) return {};
  if (type() != "Sequence") return {*this};
  std::vector<Component> steps;
  for (const Component& item : (*this)[key].Items()) {
    for (Component& step : item.Steps(key)) steps.push_back(std::move(step));
    if (steps.size() > kMostSteps) Refuse(fmt::format("it has more than {} steps", kMostSteps));
  }
  return steps;
}

void Component::Refuse(std::string_view why) const { Fail("{}: {}", path_, why); }

void Component::RefuseChoice(std::string_view supported) const {
  Refuse(fmt::format("\"{}\" is not supported; singa has {}", Text(), supported));
}

}  // namespace singa::data::tokenization
