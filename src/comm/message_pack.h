#pragma once

// How processes send each other values that JSON's text cannot hold, such as NaN and any bytes.

#include <nlohmann/json.hpp>

#include <string>
#include <string_view>

namespace singa::comm {

std::string Pack(const nlohmann::json& value);
/// Throws InputError, starting with `name`, if the bytes are damaged or nested more than
/// kMaxJsonNesting deep.
nlohmann::json Unpack(std::string_view bytes, std::string_view name);

}  // namespace singa::comm
