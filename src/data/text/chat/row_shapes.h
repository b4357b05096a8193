#pragma once

// The shapes that a row of chat or text data may have. A table's row has the same keys as one of
// JSON, and strings for all its values.

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <span>
#include <string>

#include "data/text/chat/text_rows.h"

namespace singa::data {

/// What a row with those keys is, if anything.
std::optional<TextKind> KindOfKeys(std::span<const std::string> keys);
/// Whether one of the keys holds a completion or a list of messages.
bool HasAnswerKey(std::span<const std::string> keys);
/// Whether one of the keys holds a class, as in data for a classifier.
bool HasLabelKey(std::span<const std::string> keys);

/// Says which keys a row needs, for the end of a message.
inline constexpr const char* kRowShapes =
    R"(a row needs "messages", or "prompt" and "completion", or "instruction" and "output", or )"
    R"("text")";

/// Returns nothing for a document that is blank. Throws InputError, starting with `place`.
std::optional<TextRow> TextRowOf(const nlohmann::ordered_json& object, const std::string& place,
                                 bool need_answers);

}  // namespace singa::data
