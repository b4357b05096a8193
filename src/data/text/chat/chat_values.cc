#include "data/text/chat/chat_values.h"

#include <array>
#include <vector>

#include "core/check.h"
#include "io/formats/json_objects.h"

namespace singa::data {
namespace {

size_t BytesOfChat(const Chat& chat) {
  constexpr size_t kBytesOfKeys = 32;
  size_t bytes = chat.tools.size();
  for (const Message& message : chat.messages)
    bytes += kBytesOfKeys + message.content.size() + message.extra.size();
  return bytes;
}

jinja::Value ValueOfJson(jinja::Budget& budget, const nlohmann::ordered_json& json) {
  using jinja::Value;
  if (json.is_null()) return Value::None();
  if (json.is_boolean()) return Value::Bool(json.get<bool>());
  if (json.is_string()) return jinja::NewString(budget, {json.get_ref<const std::string&>()});
  if (json.is_number_float()) return Value::Float(json.get<double>());
  if (json.is_number()) {
    if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)
      Fail("the integer {} is too large for a chat template", json.get<uint64_t>());
    return Value::Integer(json.get<int64_t>());
  }
  std::vector<Value> items;
  for (auto at = json.begin(); at != json.end(); ++at) {
    if (json.is_object()) items.push_back(jinja::NewString(budget, {at.key()}));
    items.push_back(ValueOfJson(budget, *at));
  }
  return NewSequence(budget, json.is_object() ? jinja::Kind::kDict : jinja::Kind::kList, items);
}

/// As transformers does, this drops the keys that are null, and gives a message's reasoning under
/// both of the names that templates read.
nlohmann::ordered_json JsonOfMessage(const Message& message) {
  nlohmann::ordered_json given = {{"role", message.role}, {"content", message.content}};
  const nlohmann::ordered_json extra = io::ParseOrderedJson(message.extra, "a message's keys");
  Require(extra.is_object(), "a message's keys must be a JSON object");
  for (auto at = extra.begin(); at != extra.end(); ++at) {
    if (at->is_null()) {
      given.erase(at.key());
    } else {
      given[at.key()] = *at;
    }
  }
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (!given.contains(key)) continue;
    nlohmann::ordered_json aliased = {{"thinking", given[key]}};
    aliased.update(given);
    aliased["reasoning_content"] = given[key];
    return aliased;
  }
  return given;
}

jinja::Value ValueOfMessage(jinja::Budget& budget, const Message& message) {
  using jinja::Value;
  if (!message.extra.empty()) return ValueOfJson(budget, JsonOfMessage(message));
  return NewSequence(budget, jinja::Kind::kDict,
                     std::array{Value::String("role"), Value::String(message.role),
                                Value::String("content"), Value::String(message.content)});
}

}  // namespace

ChatValues::ChatValues(const Chat& chat) : bytes_(BytesOfChat(chat)), budget_(bytes_) {
  std::vector<jinja::Value> messages;
  messages.reserve(chat.messages.size());
  for (const Message& message : chat.messages) messages.push_back(ValueOfMessage(budget_, message));
  messages_ = NewSequence(budget_, jinja::Kind::kList, messages).items();
  if (!chat.tools.empty())
    tools_ = ValueOfJson(budget_, io::ParseOrderedJson(chat.tools, "a chat's tools"));
}

}  // namespace singa::data
