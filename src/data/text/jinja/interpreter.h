#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

#include "data/text/jinja/syntax.h"
#include "data/text/jinja/value.h"

namespace singa::data::jinja {

/// All that a template can see.
struct Input {
  Values variables;  ///< Names and values in turn.
  size_t bytes = 0;  ///< About how much text they hold, which the limits grow with.
  std::chrono::year_month_day today;
};

/// Returns what the template writes. Throws InputError, starting with `source` and the line.
std::string Render(const Program& program, std::string_view source, const Input& input);

}  // namespace singa::data::jinja
