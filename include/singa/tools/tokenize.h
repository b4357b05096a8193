#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "singa/core/device.h"
#include "singa/core/export.h"

namespace singa {

struct TokenizeOptions {
  /// Whether a file without chats has JSON objects, each with a "text". Otherwise it is one text.
  bool lines = false;
  /// Whether to fill in TokenSequence::pieces.
  bool pieces = false;
  /// That of the file, by a name that iconv knows. Without it, a text is taken byte for byte.
  std::string encoding = {};
  /// Hears of each chat that training leaves out for its length.
  NoticeCallback on_notice = {};
};

/// The tokens of a text or a chat.
struct TokenSequence {
  std::string source;  ///< The file, or the row's place in it, as in "chats.jsonl:12".
  std::vector<int32_t> ids = {};
  std::vector<std::string> pieces = {};  ///< The bytes of each token.
  /// For a chat, whether training has the model predict each token. It is empty for a text.
  std::vector<bool> trained = {};
};

/// Calls `on_sequence` for the text of a file, without what the tokenizer's post-processor adds, or
/// for each of its chats, as training sees it. A chat has several sequences if the template
/// rewrites earlier turns. `model` is as for Model::Load, or a folder with only a tokenizer.json,
/// and its weights are not read. Throws InputError, or Error if the hub is unavailable.
SINGA_API void TokenizeFile(const std::filesystem::path& model, const std::filesystem::path& file,
                            const std::function<void(const TokenSequence&)>& on_sequence,
                            const TokenizeOptions& options = {});

}  // namespace singa
