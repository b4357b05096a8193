#include "data/text/chat/row_shapes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/check.h"
#include "core/printable.h"
#include "core/text.h"
#include "data/text/jinja/strings.h"
#include "io/formats/delimited_text.h"
#include "io/formats/json_objects.h"

namespace singa::data {
namespace {

using RowJson = nlohmann::ordered_json;
using Synonyms = std::span<const std::string_view>;

template <typename... Names>
constexpr auto SynonymsOf(Names... names) {
  return std::array{std::string_view(names)...};
}

constexpr auto kMessagesKeys = SynonymsOf("messages", "conversations", "conversation");
constexpr auto kPromptKeys =
    SynonymsOf("prompt", "instruction", "question", "query", "problem", "user");
constexpr auto kInputKeys = SynonymsOf("input");
constexpr auto kContextKeys = SynonymsOf("context");
constexpr auto kCompletionKeys =
    SynonymsOf("completion", "output", "response", "answer", "solution", "assistant");
constexpr auto kSystemKeys = SynonymsOf("system", "system_prompt", "systemprompt");
constexpr auto kHistoryKeys = SynonymsOf("history");
constexpr auto kToolsKeys = SynonymsOf("tools");
constexpr auto kTextKeys = SynonymsOf("text");
constexpr auto kLabelKeys = SynonymsOf("label", "labels", "class", "target");
constexpr auto kRoleKeys = SynonymsOf("role", "from");
constexpr auto kContentKeys = SynonymsOf("content", "value", "text");

/// "System Prompt " becomes "system_prompt".
std::string PlainKey(std::string_view key) {
  std::string plain = Lowered(std::string(io::Trimmed(key)));
  std::ranges::replace(plain, ' ', '_');
  std::ranges::replace(plain, '-', '_');
  return plain;
}

bool IsOneOf(std::string_view plain, Synonyms names) {
  return std::ranges::count(names, plain) > 0;
}

bool HasKey(std::span<const std::string> keys, Synonyms names) {
  return std::ranges::any_of(keys,
                             [&](const std::string& key) { return IsOneOf(PlainKey(key), names); });
}

bool IsBlank(std::string_view text) { return jinja::StripLeft(text).empty(); }

/// Exports from tables fill what a row lacks with null, an empty list or an empty string.
bool IsUnfilled(const RowJson& value) {
  return value.empty() || (value.is_string() && value.get_ref<const std::string&>().empty());
}

/// An object whose keys may be spelled in any case.
class RowFields {
 public:
  struct Field {
    std::string key;
    const RowJson* value;
  };

  explicit RowFields(const RowJson& object) {
    for (auto at = object.begin(); at != object.end(); ++at)
      fields_.push_back({PlainKey(at.key()), &*at});
  }

  const std::vector<Field>& all() const { return fields_; }
  bool Has(Synonyms names) const {
    return std::ranges::any_of(fields_,
                               [&](const Field& field) { return IsOneOf(field.key, names); });
  }

  /// Returns the field with one of those names that is filled, or null.
  const Field* Find(Synonyms names) const {
    const Field* found = nullptr;
    for (const Field& field : fields_) {
      if (!IsOneOf(field.key, names) || IsUnfilled(*field.value)) continue;
      if (found != nullptr && *found->value != *field.value) {
        Fail(R"(both "{}" and "{}" are here, and they differ; remove or rename the one not to use)",
             found->key, field.key);
      }
      found = &field;
    }
    return found;
  }

  /// Returns an empty string for a field that is not filled.
  std::string Text(Synonyms names) const;

  /// Returns null for a field that is not filled. The list may be written in a string, as it is in
  /// a table.
  RowJson List(Synonyms names) const {
    const Field* field = Find(names);
    if (field == nullptr) return nullptr;
    RowJson list = field->value->is_string()
                       ? io::ParseOrderedJson(field->value->get_ref<const std::string&>(),
                                              fmt::format("\"{}\"", field->key))
                       : *field->value;
    Require(list.is_array(), "\"{}\" must be a list, and is of the type {}", field->key,
            list.type_name());
    return list;
  }

 private:
  std::vector<Field> fields_;
};

std::string TextOfPart(const RowJson& part, std::string_view key) {
  if (part.is_string()) return part.get<std::string>();
  Require(part.is_object(), "\"{}\" must be text or a list of text parts", key);
  const RowFields fields(part);
  const std::string type = PlainKey(fields.Text(SynonymsOf("type")));
  Require(fields.Has(kTextKeys) && (type.empty() || type.ends_with("text")),
          R"("{}" has a part of the type "{}", and only text can be read)", key, Printable(type));
  return fields.Text(kTextKeys);
}

std::string TextOfValue(const RowJson& value, std::string_view key) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number() || value.is_boolean()) return value.dump();
  Require(value.is_array(), "\"{}\" must be text, and is of the type {}", key, value.type_name());
  // Several strings may as well be alternatives, so joining them could be wrong.
  Require(value.size() < 2 || !std::ranges::all_of(value, &RowJson::is_string),
          "\"{}\" must be one text, and is a list of {}", key, value.size());
  std::string text;
  for (const RowJson& part : value) text += TextOfPart(part, key);
  return text;
}

std::string RowFields::Text(Synonyms names) const {
  const Field* field = Find(names);
  return field == nullptr ? "" : TextOfValue(*field->value, field->key);
}

std::string RoleNamed(const std::string& name) {
  const std::string plain = PlainKey(name);
  if (IsOneOf(plain, SynonymsOf("user", "human"))) return "user";
  if (IsOneOf(plain, SynonymsOf("assistant", "gpt", "chatgpt", "model", "bot", "ai")))
    return "assistant";
  if (IsOneOf(plain, SynonymsOf("system", "developer"))) return "system";
  if (IsOneOf(plain, SynonymsOf("tool", "function", "observation", "ipython"))) return "tool";
  Fail("the role \"{}\" is unknown; use system, user, assistant or tool",
       Printable(name.substr(0, 80)));
}

Message MessageOf(const RowJson& object) {
  Require(object.is_object(), R"(it must be an object, as in {{"role": "user", "content": "Hi"}})");
  const RowFields fields(object);
  Require(fields.Find(kRoleKeys) != nullptr, "it has no \"role\"");
  Message message{RoleNamed(fields.Text(kRoleKeys)), ""};
  RowJson extra = RowJson::object();
  for (const auto& [key, value] : fields.all()) {
    if (!IsOneOf(key, kRoleKeys) && !IsOneOf(key, kContentKeys) && !value->empty())
      extra[key] = *value;
  }
  const bool calls = extra.contains("tool_calls");
  const bool has_content = std::ranges::any_of(fields.all(), [](const RowFields::Field& field) {
    return IsOneOf(field.key, kContentKeys) && !field.value->is_null();
  });
  Require(calls || has_content, "it has no \"content\"");
  Require(!calls || extra["tool_calls"].is_array(), "its \"tool_calls\" must be a list");
  if (const RowFields::Field* content = fields.Find(kContentKeys);
      content != nullptr && message.role == "tool" && content->value->is_object()) {
    message.content = content->value->dump();
    extra["content"] = *content->value;
  } else {
    message.content = fields.Text(kContentKeys);
    if (!has_content) extra["content"] = nullptr;  // Some templates tell a tool call by this.
  }
  if (!extra.empty()) message.extra = extra.dump();
  return message;
}

void AppendMessages(const RowJson& list, Chat& chat) {
  for (size_t at = 0; at < list.size(); ++at) {
    try {
      chat.messages.push_back(MessageOf(list[at]));
    } catch (const InputError& error) {
      Fail("message {}: {}", at + 1, error.what());
    }
  }
}

bool HoldsMessages(const RowFields::Field* field) {
  return field != nullptr && field->value->is_array() && field->value->front().is_object() &&
         RowFields(field->value->front()).Has(kRoleKeys);
}

void AppendHistory(const RowJson& history, Chat& chat) {
  if (!history.empty() && history.front().is_object()) return AppendMessages(history, chat);
  for (const RowJson& pair : history) {
    Require(pair.is_array() && pair.size() == 2,
            "\"history\" must be a list of pairs, each a prompt and its answer");
    chat.messages.push_back({"user", TextOfValue(pair[0], "history")});
    chat.messages.push_back({"assistant", TextOfValue(pair[1], "history")});
  }
}

/// For the shapes with a prompt and a completion, of which Alpaca's is one.
void ReadExchange(const RowFields& fields, TextRow& row) {
  std::vector<Message>& messages = row.chat.messages;
  AppendHistory(fields.List(kHistoryKeys), row.chat);
  const bool listed_prompt = HoldsMessages(fields.Find(kPromptKeys));
  const bool listed_completion = HoldsMessages(fields.Find(kCompletionKeys));
  row.from_completion = !listed_prompt && !listed_completion;
  if (listed_prompt) {
    AppendMessages(fields.List(kPromptKeys), row.chat);
  } else {
    std::string prompt;
    for (const Synonyms names :
         {Synonyms(kPromptKeys), Synonyms(kInputKeys), Synonyms(kContextKeys)}) {
      const std::string part = fields.Text(names);
      if (!IsBlank(part)) prompt += (prompt.empty() ? "" : "\n\n") + part;
    }
    Require(!prompt.empty(), "the prompt is empty");
    messages.push_back({"user", std::move(prompt)});
  }
  if (listed_completion) return AppendMessages(fields.List(kCompletionKeys), row.chat);
  if (std::string completion = fields.Text(kCompletionKeys); !completion.empty())
    messages.push_back({"assistant", std::move(completion)});
}

void ReadSystemAndTools(const RowFields& fields, Chat& chat) {
  if (const RowJson tools = fields.List(kToolsKeys); !tools.empty()) chat.tools = tools.dump();
  Message system{"system", fields.Text(kSystemKeys)};
  if (!IsBlank(system.content) && chat.messages.front() != system)
    chat.messages.insert(chat.messages.begin(), std::move(system));
}

[[noreturn]] void RefuseShape(const RowJson& object) {
  std::vector<std::string> keys;
  for (auto at = object.begin(); at != object.end(); ++at)
    keys.push_back(fmt::format("\"{}\"", Printable(at.key().substr(0, 40))));
  Fail("this row has {}, and {}", keys.empty() ? "no keys" : "the keys " + ListSome(keys),
       kRowShapes);
}

std::optional<TextRow> ReadShape(const RowJson& object, bool need_answers) {
  const RowFields fields(object);
  const auto filled = [&](Synonyms names) { return fields.Find(names) != nullptr; };
  TextRow row;
  if (filled(kMessagesKeys)) {
    AppendMessages(fields.List(kMessagesKeys), row.chat);
  } else if (filled(kPromptKeys) || filled(kInputKeys) ||
             (filled(kCompletionKeys) && (fields.Has(kPromptKeys) || fields.Has(kInputKeys)))) {
    ReadExchange(fields, row);
  } else if (!filled(kCompletionKeys) &&
             (filled(kTextKeys) || (fields.Has(kTextKeys) && !fields.Has(kMessagesKeys)))) {
    row.text = fields.Text(kTextKeys);
    return IsBlank(row.text) ? std::nullopt : std::optional(std::move(row));
  } else if (!fields.Has(kMessagesKeys)) {
    Require(!fields.Has(kPromptKeys), "the prompt is empty");
    RefuseShape(object);
  }
  Require(!row.chat.messages.empty(), "this chat has no messages");
  ReadSystemAndTools(fields, row.chat);
  Require(!need_answers || !AnswersOf(row.chat).empty(), "this chat has no answer to train on; {}",
          row.from_completion ? R"(it needs a "completion" that is not empty)"
                              : "it needs an assistant's turn that is not empty, after a prompt");
  return row;
}

}  // namespace

std::optional<TextKind> KindOfKeys(std::span<const std::string> keys) {
  if (HasKey(keys, kMessagesKeys) || HasKey(keys, kPromptKeys) || HasKey(keys, kInputKeys))
    return TextKind::kChats;
  if (HasKey(keys, kTextKeys)) return TextKind::kDocuments;
  return std::nullopt;
}

bool HasAnswerKey(std::span<const std::string> keys) {
  return HasKey(keys, kMessagesKeys) || HasKey(keys, kCompletionKeys);
}

bool HasLabelKey(std::span<const std::string> keys) { return HasKey(keys, kLabelKeys); }

std::optional<TextRow> TextRowOf(const nlohmann::ordered_json& object, const std::string& place,
                                 bool need_answers) {
  try {
    std::optional<TextRow> row = ReadShape(object, need_answers);
    if (row) row->place = place;
    return row;
  } catch (const InputError& error) {
    Fail("{}: {}", place, error.what());
  }
}

}  // namespace singa::data
