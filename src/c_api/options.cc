#include "c_api/options.h"

#include <algorithm>

#include "core/text.h"
#include "io/formats/json_objects.h"

namespace singa::c_api {
namespace {

/// Returns whether the word is the first of the two, or nothing if it is empty.
std::optional<bool> IsFirstOf(const char* key, const std::string& word, const char* first,
                              const char* second) {
  if (word.empty()) return std::nullopt;
  Require(Lowered(word) == first || Lowered(word) == second,
          R"(the option "{}" is "{}", and must be "{}" or "{}")", key, word, first, second);
  return Lowered(word) == first;
}

}  // namespace

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Options::Options(const char* json) {
  if (json == nullptr || *json == '\0') return;
  given_ = io::ParseOrderedJson(json, "the options");
  Require(given_.is_object(), R"(the options must be a JSON object, as in {{"threads": 2}})");
}

const Json* Options::Find(const char* key) {
  known_.emplace_back(key);
  const auto found = given_.find(key);
  return found == given_.end() || found->is_null() ? nullptr : &*found;
}

DeviceOptions Options::TakeDevice() {
  constexpr int kMostThreads = 1024;
  DeviceOptions device;
  Take("device", device.name).Take("threads", device.threads);
  Require(device.threads <= kMostThreads, "the option \"threads\" is {}, and may be at most {}",
          device.threads, kMostThreads);
  return device;
}

TableOptions Options::TakeTable() {
  using enum TableOptions::DecimalMark;
  using enum TableOptions::DateOrder;
  TableOptions table;
  if (const auto point = IsFirstOf("decimal", Get<std::string>("decimal"), "point", "comma"))
    table.decimal_mark = *point ? kPoint : kComma;
  if (const auto day = IsFirstOf("dates", Get<std::string>("dates"), "day-first", "month-first"))
    table.date_order = *day ? kDayFirst : kMonthFirst;
  Take("header", table.header).Take("sheet", table.sheet);
  return table;
}

std::vector<std::string> Options::TakeOverrides() {
  std::vector<std::string> overrides;
  const Json* const given = Find("set");
  if (given == nullptr) return overrides;
  if (!given->is_object()) {
    Read("set", *given, overrides);
    return overrides;
  }
  for (const auto& [field, value] : given->get_ref<const Json::object_t&>()) {
    RequireKind(!value.is_object(), "set", value,
                R"(a text, a number or a list for each field, as in {"updater.momentum": 0.9})");
    const std::string text = value.is_string() ? value.get<std::string>() : Dump(value);
    overrides.push_back(field + "=" + (value.is_null() ? "" : text));
  }
  return overrides;
}

void Options::RequireAllTaken() const {
  for (const auto& entry : given_.get_ref<const Json::object_t&>()) {
    Require(std::ranges::count(known_, entry.first) > 0, "there is no option \"{}\" here; {}",
            entry.first, Suggest(entry.first, known_));
  }
}

void Options::RequireKind(bool holds, const char* key, const Json& given, const char* kind) {
  if (!holds) Fail("the option \"{}\" has {:.60}, and takes {}", key, Dump(given), kind);
}

/// The name of a column, and a word for a missing value, may be a number.
void Options::Read(const char* key, const Json& given, std::string& value) {
  RequireKind(given.is_string() || given.is_number(), key, given, "a text");
  value = given.is_string() ? given.get<std::string>() : Dump(given);
}

void Options::Read(const char* key, const Json& given, std::filesystem::path& value) {
  RequireKind(given.is_string() && given.get<std::string>().find('\0') == std::string::npos, key,
              given, "a path");
  value = given.get<std::string>();
}

void Options::Read(const char* key, const Json& given, bool& value) {
  RequireKind(given.is_boolean(), key, given, "true or false");
  value = given.get<bool>();
}

}  // namespace singa::c_api
