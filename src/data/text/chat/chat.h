#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace singa::data {

/// One turn of a chat. All text is UTF-8.
struct Message {
  std::string role;  ///< "system", "user", "assistant" or "tool".
  std::string content;
  /// Its other keys, such as `tool_calls`, as a JSON object. Empty if it has none. A `content` here
  /// is what a template sees in place of the one above, and null means that it sees none.
  std::string extra = {};

  bool operator==(const Message&) const = default;
};

struct Chat {
  std::vector<Message> messages;
  /// The tools that the assistant may call, as a JSON array. Empty if there are none.
  std::string tools = {};

  bool operator==(const Chat&) const = default;
};

bool CallsTools(const Message& message);

/// Returns the indices of the turns to train on. They are the assistant's turns that say something
/// or call a tool, except one that opens the chat, and so answers nothing, and those with a
/// `weight` of 0.
std::vector<size_t> AnswersOf(const Chat& chat);

}  // namespace singa::data
