#include "models/settings.h"

#include <numeric>

#include "core/check.h"
#include "io/limits.h"

namespace singa::models {
namespace {

using Json = nlohmann::json;

bool IsId(const Json& value) { return value.is_number_unsigned() && value <= INT32_MAX; }

bool IsSize(const Json& value) { return IsId(value) && value > 0; }
bool IsNumber(const Json& value) { return value.is_number(); }
bool IsString(const Json& value) { return value.is_string(); }
bool IsObject(const Json& value) { return value.is_object(); }

template <bool (*kFits)(const Json&)>
bool IsListOf(const Json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), kFits);
}
template <bool (*kFits)(const Json&)>
bool IsOneOrListOf(const Json& value) {
  return kFits(value) || IsListOf<kFits>(value);
}

}  // namespace

Settings::Settings(const std::string& text, std::string source) : source_(std::move(source)) {
  Require(io::IsShallowJson(text), "{}: it is nested more than {} deep", source_,
          io::kMaxJsonNesting);
  try {
    json_ = Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    Fail("{}: this is not JSON:{}", source_, what.substr(what.find(']') + 1));
  }
  Require(json_.is_object(), "{}: this is not a JSON object", source_);
}

const Json& Settings::Checked(const std::string& key, bool (*fits)(const Json&),
                              const char* kind) const {
  Require(Has(key), "{}: it lacks \"{}{}\"", source_, prefix_, key);
  if (!fits(json_[key]))
    Fail("{}: \"{}{}\" is {:.80}, and must be {}", source_, prefix_, key, json_[key].dump(), kind);
  return json_[key];
}

int64_t Settings::Size(const std::string& key, std::optional<int64_t> fallback) const {
  if (fallback && !Has(key)) return *fallback;
  return Checked(key, IsSize, "a whole number above 0");
}

double Settings::Real(const std::string& key, std::optional<double> fallback) const {
  if (fallback && !Has(key)) return *fallback;
  return Checked(
      key, [](const Json& value) { return value.is_number() && value >= 0; }, "a number from 0 on");
}

bool Settings::Flag(const std::string& key, bool fallback) const {
  if (!Has(key)) return fallback;
  return Checked(key, [](const Json& value) { return value.is_boolean(); }, "true or false");
}

std::string Settings::Text(const std::string& key, std::optional<std::string> fallback) const {
  if (fallback && !Has(key)) return *fallback;
  return Checked(key, IsString, "a string");
}

std::vector<int32_t> Settings::Ids(const std::string& key) const {
  if (!Has(key)) return {};
  const Json& ids = Checked(key, IsOneOrListOf<IsId>, "a token's id, or a list of them");
  return {ids.begin(), ids.end()};
}

std::vector<int64_t> Settings::Sizes(const std::string& key, std::vector<int64_t> fallback) const {
  if (!Has(key)) return fallback;
  return Checked(key, IsListOf<IsSize>, "a list of whole numbers above 0");
}

std::vector<double> Settings::Reals(const std::string& key) const {
  const Json& reals = Checked(key, IsOneOrListOf<IsNumber>, "a number, or a list of them");
  return {reals.begin(), reals.end()};
}

std::vector<std::string> Settings::Texts(const std::string& key) const {
  if (!Has(key)) return {};
  const Json& texts = Checked(key, IsOneOrListOf<IsString>, "a string, or a list of them");
  return {texts.begin(), texts.end()};
}

std::vector<Settings> Settings::Objects(const std::string& key) const {
  std::vector<Settings> objects;
  for (const Json& each : Checked(key, IsListOf<IsObject>, "a list of objects")) {
    Settings inner;
    inner.json_ = each;
    inner.source_ = source_;
    objects.push_back(std::move(inner));
  }
  return objects;
}

void Settings::RequireStages(const std::string& key, std::span<const int64_t> depths,
                             std::span<const int64_t> widths) const {
  constexpr int64_t kMostBlocks = 1000;
  if (depths.empty() || depths.size() != widths.size() ||
      std::accumulate(depths.begin(), depths.end(), int64_t{0}) > kMostBlocks)
    Refuse(key, fmt::format("a depth for each hidden size, and {} blocks at most", kMostBlocks));
}

Settings Settings::Object(const std::string& key) const {
  Settings inner;
  inner.source_ = source_;
  inner.prefix_ = prefix_ + key + ".";
  if (Has(key)) inner.json_ = Checked(key, IsObject, "an object");
  return inner;
}

void Settings::RequireUsual(const std::string& key, const Json& usual) const {
  if (Has(key) && json_[key] != usual) Refuse(key, usual.is_null() ? "" : usual.dump());
}

void Settings::Refuse(const std::string& key, const std::string& instead) const {
  Fail("{}: \"{}{}\" is {:.80}, which singa does not support{}", source_, prefix_, key,
       json_.value(key, Json()).dump(), instead.empty() ? "" : "; it has " + instead);
}

}  // namespace singa::models
