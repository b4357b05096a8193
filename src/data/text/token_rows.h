#pragma once

#include <memory>

#include "data/dataset.h"
#include "data/text/text_encoder.h"

namespace singa::data {

/// The content hash of a chat's rows. Chats that start with the same question are on one side of
/// the validation split, whatever follows.
uint64_t HashOfQuestions(const Chat& chat);
/// Returns the least `length` that holds the sequences of a chat.
int64_t PositionsOf(std::span<const LabelledTokens> sequences);

/// Tokenizes the chats and documents of a file or folder into rows of at most `length` tokens,
/// which beyond a few MiB wait in a temporary file. The labels of a chat are its answers alone. A
/// document takes as many rows as it needs, and a chat that is too long is left out with a notice.
std::shared_ptr<Dataset> OpenTokenRows(const io::Path& path, const std::string& encoding,
                                       const TextEncoder& encoder, int64_t length);

}  // namespace singa::data
