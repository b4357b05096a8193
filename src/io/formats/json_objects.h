#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <functional>
#include <string_view>

namespace singa::io {

/// Calls `visit(object, line)` for each object of a text that has them one after another, as JSON
/// Lines does, or in one array. Throws InputError, starting with `source` and the line.
void ForEachJsonObject(std::string_view text, std::string_view source,
                       const std::function<void(const nlohmann::json&, int64_t)>& visit);

}  // namespace singa::io
