#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace singa::data::tokenization {

/// A value in a tokenizer.json, with its path for messages. One that is absent counts as null.
/// Each getter throws InputError, starting with the path, if the value is of another type.
class Component {
 public:
  /// `value` must outlive this, and all that is taken from it.
  Component(const nlohmann::json& value, std::string path);

  bool IsNull() const;
  bool IsList() const;
  Component operator[](std::string_view key) const;
  std::vector<Component> Items() const;
  const std::string& Text() const;
  std::string TextOr(std::string_view otherwise) const;
  /// A text of exactly one character.
  const std::string& Character() const;
  bool Flag(std::optional<bool> otherwise = {}) const;
  double Real() const;
  /// A whole number from 0 to `end` - 1.
  int32_t Below(int64_t end) const;

  const std::string& type() const { return (*this)["type"].Text(); }
  /// The steps of a stage: none for null, those under `key` for a Sequence, or else itself.
  std::vector<Component> Steps(std::string_view key) const;

  [[noreturn]] void Refuse(std::string_view why) const;
  /// For a text that names something which singa lacks.
  [[noreturn]] void RefuseChoice(std::string_view supported) const;

 private:
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace singa::data::tokenization
