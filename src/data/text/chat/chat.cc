#include "data/text/chat/chat.h"

#include "data/text/jinja/strings.h"
#include "io/formats/json_objects.h"

namespace singa::data {
namespace {

/// Returns null if the message has no such key.
nlohmann::ordered_json ExtraOf(const Message& message, const char* key) {
  if (message.extra.empty()) return nullptr;
  const nlohmann::ordered_json extra = io::ParseOrderedJson(message.extra, "a message's keys");
  return extra.contains(key) ? extra[key] : nullptr;
}

}  // namespace

bool CallsTools(const Message& message) { return !ExtraOf(message, "tool_calls").empty(); }

std::vector<size_t> AnswersOf(const Chat& chat) {
  std::vector<size_t> answers;
  for (size_t at = 1; at < chat.messages.size(); ++at) {
    const Message& message = chat.messages[at];
    if (message.role != "assistant" || ExtraOf(message, "weight") == 0) continue;
    if (!jinja::StripLeft(message.content).empty() || CallsTools(message)) answers.push_back(at);
  }
  return answers;
}

}  // namespace singa::data
