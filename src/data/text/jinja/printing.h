#pragma once

// Values as text, in the forms of Python's `str` and `json.dumps`.

#include <optional>
#include <string_view>

#include "data/text/jinja/value.h"

namespace singa::data::jinja {

/// What `{{ value }}` writes.
std::string_view ToText(Budget& budget, const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  /// With an indent, each item has a line of its own.
  std::optional<std::string_view> indent;
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

Value ToJson(Budget& budget, const Value& value, const JsonStyle& style);

}  // namespace singa::data::jinja
