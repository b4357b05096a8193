#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "singa/data/field.h"

namespace singa::data {

/// What one key holds in every object of a JSON file: a number, or nested lists of them, of which
/// only the outermost may vary in length. A failure is an InputError that does not say where.
class JsonColumn {
 public:
  enum class Takes : uint8_t { kReals, kIntegers, kRealsOrNames };

  /// `source` names the file if memory runs out.
  JsonColumn(std::string key, Takes takes, std::string source)
      : key_(std::move(key)), takes_(takes), source_(std::move(source)) {}

  /// Adds the key's value in that object as the next row.
  void Append(const nlohmann::json& object);

  const std::string& key() const { return key_; }
  /// Has a length for each row if they are lists, and otherwise none.
  const FieldValues& values() const { return values_; }
  /// Takes the place of the numbers if the rows hold strings.
  const std::vector<std::string>& names() const { return names_; }
  /// That of the longest row.
  Shape shape() const;
  /// Returns where a row's values start, and for the row after the last where they end.
  int64_t StartOf(int64_t row) const { return starts_[row]; }

 private:
  void AddValues(const nlohmann::json& value, std::span<const int64_t> shape);
  void AddValue(const nlohmann::json& value);

  std::string key_;
  Takes takes_;
  std::string source_;
  std::optional<std::vector<int64_t>> shape_;  // Of the first row, and then of the latest.
  FieldValues values_;
  std::vector<std::string> names_;
  std::vector<int64_t> starts_ = {0};
};

}  // namespace singa::data
