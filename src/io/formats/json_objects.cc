#include "io/formats/json_objects.h"

#include <algorithm>
#include <string>

#include "core/check.h"
#include "io/limits.h"

namespace singa::io {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";

/// Returns the object that `text` starts with, or all of the text if that is never closed.
std::string_view FirstObjectIn(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (quoted && text[at] == '\\') {
      ++at;
    } else if (text[at] == '"') {
      quoted = !quoted;
    } else if (!quoted && (text[at] == '{' || text[at] == '}')) {
      depth += text[at] == '{' ? 1 : -1;
      if (depth == 0) return text.substr(0, at + 1);
    }
  }
  return text;
}

nlohmann::json ParseObject(std::string_view object, std::string_view source, int64_t line) {
  Require(IsShallowJson(object), "{}:{}: this object is nested more than {} deep", source, line,
          kMaxJsonNesting);
  try {
    return nlohmann::json::parse(object);
  } catch (const nlohmann::json::exception& error) {
    // The library's message starts with a code, and with a place within the object.
    const std::string_view what = error.what();
    const size_t reason = what.find(" - ");
    Fail("{}:{}: this object is not valid JSON: {}", source, line,
         what.substr(reason != std::string_view::npos ? reason + 3 : what.find(' ') + 1, 200));
  }
}

}  // namespace

void ForEachJsonObject(std::string_view text, std::string_view source,
                       const std::function<void(const nlohmann::json&, int64_t)>& visit) {
  int64_t line = 1;
  const auto pass = [&](size_t count) {
    const std::string_view passed = text.substr(0, count);
    line += std::ranges::count(passed, '\n');
    text.remove_prefix(passed.size());
  };
  pass(text.find_first_not_of(kSpaces));
  if (text.starts_with('[')) {
    text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
    Require(text.ends_with(']'), "{}:{}: the array that starts here is never closed", source, line);
    text = text.substr(1, text.size() - 2);
  }
  for (pass(text.find_first_not_of(kSpaces)); !text.empty();
       pass(text.find_first_not_of(", \t\r\n"))) {
    Require(text.starts_with('{'),
            "{}:{}: each sample must be a JSON object, as in {{\"x\": [1, 2], \"label\": 0}}",
            source, line);
    const std::string_view object = FirstObjectIn(text);
    visit(ParseObject(object, source, line), line);
    pass(object.size());
  }
}

}  // namespace singa::io
