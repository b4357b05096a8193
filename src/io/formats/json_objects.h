#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "io/text_file.h"

namespace singa::io {

/// Finds the objects of a text that has them one after another, as JSON Lines does, or in one
/// array. Throws InputError, starting with the stream's source and the line.
class JsonObjectReader {
 public:
  /// `example` is an object that a message can show.
  JsonObjectReader(TextStream& stream, std::string_view example);

  /// Returns the text of the next object, which is not yet checked, or nothing at the end. Until
  /// the next call, the text stays valid and the stream's line is the one that it starts on.
  std::optional<std::string_view> Next();

 private:
  TextStream& stream_;
  std::string_view example_;
  int64_t array_line_ = 0;  // Where the array starts, while it is open.
  size_t last_size_ = 0;
};

/// Parses one value, and keeps the order of its objects' keys. Throws InputError, starting with
/// `place`.
nlohmann::ordered_json ParseOrderedJson(std::string_view text, std::string_view place);

/// Calls `visit(object, line)` for each object that a JsonObjectReader finds.
void ForEachJsonObject(std::string_view text, std::string_view source,
                       const std::function<void(const nlohmann::json&, int64_t)>& visit);

}  // namespace singa::io
