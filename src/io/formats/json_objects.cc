#include "io/formats/json_objects.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/printable.h"
#include "core/text.h"
#include "io/limits.h"

namespace singa::io {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

/// Returns the size of the object that `text` starts with, or nothing if that is never closed. An
/// object that is cut off at a line's end stops there, and does not swallow the lines after it.
std::optional<size_t> SizeOfFirstObject(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  char before = ':';  // The last character that is no space.
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (quoted) {
      if (c == '\n') return at;
      if (c == '\\') ++at;
      quoted = c != '"';
      continue;
    }
    if (c == '{' && before != ':' && before != ',' && before != '[') return at;
    if (c == '{') ++depth;
    if (c == '}' && --depth == 0) return at + 1;
    quoted = c == '"';
    if (c > ' ') before = c;
  }
  return std::nullopt;
}

/// Moves on to the next character that is not one of those. Returns false if there is none.
bool SkipAnyOf(TextStream& stream, std::string_view characters) {
  do {
    stream.Consume(stream.window().find_first_not_of(characters));
  } while (stream.window().empty() && stream.ReadMore());
  return !stream.window().empty();
}

/// Returns how many keys the largest object has.
size_t MostKeysIn(std::string_view text) {
  std::vector<size_t> open = {0};
  size_t most = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') quoted = !quoted;
    if (quoted && text[at] == '\\') ++at;
    if (quoted) continue;
    if (text[at] == '{') open.push_back(0);
    if (text[at] == '}' && open.size() > 1) open.pop_back();
    if (text[at] == ':') most = std::max(most, ++open.back());
  }
  return most;
}

template <typename Json>
Json ParseAt(std::string_view text, std::string_view place) {
  Require(IsShallowJson(text), "{}: this object is nested more than {} deep", place,
          kMaxJsonNesting);
  try {
    return Json::parse(text);
  } catch (const nlohmann::json::exception& error) {
    // The library's message starts with a code, and with a place within the object.
    const std::string_view what = error.what();
    const size_t reason = what.find(" - ");
    Fail("{}: this object is not valid JSON: {}", place,
         Printable(
             what.substr(reason != std::string_view::npos ? reason + 3 : what.find(' ') + 1, 200)));
  }
}

}  // namespace

JsonObjectReader::JsonObjectReader(TextStream& stream, std::string_view example)
    : stream_(stream), example_(example) {
  if (!SkipAnyOf(stream, kSpaces) || !stream.window().starts_with('[')) return;
  array_line_ = stream.line();
  stream.Consume(1);
}

std::optional<std::string_view> JsonObjectReader::Next() {
  const std::string& source = stream_.source();
  const bool after_object = last_size_ > 0;
  stream_.Consume(last_size_);
  last_size_ = 0;
  if (!SkipAnyOf(stream_, after_object ? ", \t\r\n" : kSpaces)) {
    Require(array_line_ == 0, "{}:{}: the array that starts here is never closed", source,
            array_line_);
    return std::nullopt;
  }
  if (array_line_ > 0 && stream_.window().starts_with(']')) {
    array_line_ = 0;
    stream_.Consume(1);
    if (!SkipAnyOf(stream_, kSpaces)) return std::nullopt;
    Fail("{}:{}: this comes after the end of the array of samples", source, stream_.line());
  }
  Require(stream_.window().starts_with('{'), "{}:{}: each sample must be a JSON object, as in {}",
          source, stream_.line(), example_);
  std::optional<size_t> size = SizeOfFirstObject(stream_.window());
  for (size_t seen = stream_.window().size(); !size && stream_.ReadMore();) {
    if (seen > kMaxRowBytes) {
      Fail("{}:{}: this object is longer than {}; is a brace left open?", source, stream_.line(),
           FormatBytes(kMaxRowBytes));
    }
    seen = stream_.window().size();
    size = SizeOfFirstObject(stream_.window());
  }
  last_size_ = size.value_or(stream_.window().size());
  return stream_.window().substr(0, last_size_);
}

nlohmann::ordered_json ParseOrderedJson(std::string_view text, std::string_view place) {
  constexpr size_t kMaxKeys = 10'000;  // The library looks through them all for each new one.
  Require(text.size() < kMaxKeys || MostKeysIn(text) <= kMaxKeys,
          "{}: an object here has more than {} keys", place, kMaxKeys);
  return ParseAt<nlohmann::ordered_json>(text, place);
}

void ForEachJsonObject(std::string_view text, std::string_view source,
                       const std::function<void(const nlohmann::json&, int64_t)>& visit) {
  TextStream stream(source, text, 1);
  JsonObjectReader reader(stream, R"({"x": [1, 2], "label": 0})");
  while (const std::optional<std::string_view> object = reader.Next()) {
    visit(ParseAt<nlohmann::json>(*object, fmt::format("{}:{}", source, stream.line())),
          stream.line());
  }
}

}  // namespace singa::io
