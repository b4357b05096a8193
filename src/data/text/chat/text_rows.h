#pragma once

// Reading chats and documents one at a time, so that a corpus need not fit in memory.
// docs/chat-data.md describes the files.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "data/text/chat/chat.h"
#include "io/file.h"

namespace singa::data {

/// A chat, or else a document: exactly one of `chat.messages` and `text` is empty.
struct TextRow {
  Chat chat;
  std::string text;
  /// The row had a prompt and a completion as strings, or Alpaca's keys. They are given as a user's
  /// and an assistant's turn, after any system turn and history.
  bool from_completion = false;
  /// `text` goes on from that of the row before. A large text file is cut into rows at line ends.
  bool continues = false;
  std::string place;   ///< As in "chats.jsonl:12".
  bool plain = false;  ///< `text` is from a plain text file, and not from a row of JSON or a table.
};

/// Calls `visit` for each row of a file, or of the files in and below a folder. An empty `encoding`
/// means UTF-8. Without `need_answers`, a chat may lack an answer, as a prompt to generate from
/// does. Throws InputError with the file and line, also if there are no rows.
void ForEachTextRow(const io::Path& path, const std::string& encoding,
                    const std::function<void(TextRow&&)>& visit, bool need_answers = true);

enum class TextKind : uint8_t { kChats, kDocuments };

/// Tells the kind from the keys of the first row. Returns nothing for other data, such as a table
/// of numbers, labelled texts or a list of images. Throws InputError only for a file that is
/// named as text, JSON or a table, and whose start cannot be read as that.
std::optional<TextKind> KindOfTextRows(const io::Path& path, const std::string& encoding);

}  // namespace singa::data
