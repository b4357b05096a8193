#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace singa::io {

/// Whether a real number is anywhere but under one of those keys. Ask before taking integers out of
/// a file's JSON: the library would cut off a fraction, and is undefined for what is too large.
inline bool HasStrayReal(const nlohmann::json& root,
                         std::initializer_list<std::string_view> keys_of_reals = {}) {
  for (std::vector<const nlohmann::json*> left = {&root}; !left.empty();) {
    const nlohmann::json& value = *left.back();
    left.pop_back();
    if (value.is_number_float()) return true;
    for (auto at = value.begin(); value.is_structured() && at != value.end(); ++at) {
      if (value.is_array() || std::ranges::count(keys_of_reals, at.key()) == 0)
        left.push_back(&*at);
    }
  }
  return false;
}

}  // namespace singa::io
