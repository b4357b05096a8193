#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/check.h"
#include "singa/core/device.h"
#include "singa/data/table_options.h"

namespace singa::c_api {

using Json = nlohmann::ordered_json;

/// JSON on one line, in which text that is not UTF-8 does no harm.
std::string Dump(const Json& json);

/// The JSON object of a call's options. One that is null is left out. Every failure is an
/// InputError.
class Options {
 public:
  /// `json` may be null or empty.
  explicit Options(const char* json);

  /// Returns null if the option is left out.
  const Json* Find(const char* key);

  /// Leaves `value` as it is if the option is left out. One item may stand for a list.
  template <typename Value>
  Options& Take(const char* key, Value& value) {
    if (const Json* const found = Find(key)) Read(key, *found, value);
    return *this;
  }

  template <typename Value>
  Value Get(const char* key, Value value = {}) {
    Take(key, value);
    return value;
  }

  /// Takes "device" and "threads".
  DeviceOptions TakeDevice();
  /// Takes "decimal", "dates", "header" and "sheet".
  TableOptions TakeTable();
  /// Takes "set", which is an object of fields and their values, or a list of "field=value".
  std::vector<std::string> TakeOverrides();

  /// Throws if there is an option that nothing has asked for.
  void RequireAllTaken() const;

 private:
  static void RequireKind(bool holds, const char* key, const Json& given, const char* kind);
  static void Read(const char* key, const Json& given, std::string& value);
  static void Read(const char* key, const Json& given, std::filesystem::path& value);
  static void Read(const char* key, const Json& given, bool& value);

  template <typename Number>
    requires std::is_arithmetic_v<Number>
  static void Read(const char* key, const Json& given, Number& value) {
    if constexpr (std::is_integral_v<Number>) {
      RequireKind(given.is_number_unsigned() && std::in_range<Number>(given.get<uint64_t>()), key,
                  given, "a whole number that is neither negative nor huge");
    } else {
      RequireKind(given.is_number(), key, given, "a number");
    }
    value = given.get<Number>();
  }

  template <typename Value>
  static void Read(const char* key, const Json& given, std::optional<Value>& value) {
    Read(key, given, value.emplace());
  }

  template <typename Value>
  static void Read(const char* key, const Json& given, std::vector<Value>& values) {
    for (const Json& item : given.is_array() ? given : Json::array({given}))
      Read(key, item, values.emplace_back());
  }

  Json given_ = Json::object();
  std::vector<std::string> known_;
};

}  // namespace singa::c_api
