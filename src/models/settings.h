#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace singa::models {

/// One of a published model's JSON files, or an object in it. A key that is null counts as absent.
/// Every failure is an InputError that names the file and the key.
class Settings {
 public:
  Settings(const std::string& text, std::string source);

  const nlohmann::json& json() const { return json_; }
  bool Has(const std::string& key) const { return json_.contains(key) && !json_[key].is_null(); }

  /// A whole number from 1 on. Without a fallback, the key is needed.
  int64_t Size(const std::string& key, std::optional<int64_t> fallback = {}) const;
  double Real(const std::string& key, std::optional<double> fallback = {}) const;
  bool Flag(const std::string& key, bool fallback) const;
  std::string Text(const std::string& key, std::optional<std::string> fallback = {}) const;
  /// One id or a list of them, if any.
  std::vector<int32_t> Ids(const std::string& key) const;
  /// A list of whole numbers from 1 on.
  std::vector<int64_t> Sizes(const std::string& key, std::vector<int64_t> fallback) const;
  /// One number or a list of them, which is needed.
  std::vector<double> Reals(const std::string& key) const;
  /// One string or a list of them, if any.
  std::vector<std::string> Texts(const std::string& key) const;
  /// It is empty if the key is absent.
  Settings Object(const std::string& key) const;
  /// A list of them, which is needed.
  std::vector<Settings> Objects(const std::string& key) const;

  /// For the depths in that key: refuses them unless each has a width, and they are of a sane size.
  void RequireStages(const std::string& key, std::span<const int64_t> depths,
                     std::span<const int64_t> widths) const;

  /// For a setting that would change the arithmetic: refuses any value but this one.
  void RequireUsual(const std::string& key, const nlohmann::json& usual) const;
  /// Says that singa lacks what the key asks for. `instead` is what it has, if anything.
  [[noreturn]] void Refuse(const std::string& key, const std::string& instead = {}) const;

 private:
  Settings() = default;

  const nlohmann::json& Checked(const std::string& key, bool (*fits)(const nlohmann::json&),
                                const char* kind) const;

  nlohmann::json json_ = nlohmann::json::object();
  std::string source_, prefix_;
};

}  // namespace singa::models
