#pragma once

#include <string_view>

#include "data/text/jinja/syntax.h"

namespace singa::data::jinja {

/// Throws InputError, starting with `source` and the line, for bad syntax and for a tag that is not
/// supported. An unknown filter or test is refused only when a rendering reaches it, so a branch
/// that a chat never takes does no harm.
Program Parse(std::string_view text, std::string_view source);

}  // namespace singa::data::jinja
