// Generating text, and streaming it.

#include "c_api/callbacks.h"
#include "c_api/model.h"
#include "c_api/options.h"
#include "c_api/status.h"
#include "core/printable.h"

namespace singa::c_api {
namespace {

/// A chat is the user's one turn, or a list of turns.
void AppendTurns(const Json& chat, std::vector<ChatMessage>& turns) {
  if (chat.is_string()) {
    turns.push_back({"user", chat.get<std::string>()});
    return;
  }
  const auto is_turn = [](const Json& turn) {
    return turn.is_object() && turn.value("role", Json()).is_string() &&
           turn.value("content", Json()).is_string();
  };
  Require(chat.is_array() && !chat.empty() && std::all_of(chat.begin(), chat.end(), is_turn),
          R"(the option "chat" takes a text, or a list of turns such as {{"role": "user", )"
          R"("content": "Hi"}})");
  for (const Json& turn : chat)
    turns.push_back({turn["role"].get<std::string>(), turn["content"].get<std::string>()});
}

GenerateOptions GenerateOptionsOf(const char* json) {
  Options given(json);
  GenerateOptions options;
  std::optional<std::string> system;
  const Json* const chat = given.Find("chat");
  given.Take("prompt", options.prompt)
      .Take("system", system)
      .Take("length", options.length)
      .Take("temperature", options.temperature)
      .Take("top_k", options.top_k)
      .Take("top_p", options.top_p)
      .Take("repetition_penalty", options.repetition_penalty)
      .Take("stop", options.stop)
      .Take("seed", options.seed)
      .RequireAllTaken();
  Require(!system || chat != nullptr, R"("system" starts a chat, so it needs "chat")");
  if (system) options.chat.push_back({"system", *system});
  if (chat != nullptr) AppendTurns(*chat, options.chat);
  return options;
}

/// A token may end within a character, and a model may write bytes that are no UTF-8 at all.
class CharacterStream {
 public:
  explicit CharacterStream(const SingaCallbacks& callbacks) : callbacks_(callbacks) {}

  const std::string& text() const { return text_; }

  void Add(std::string_view piece, bool last) {
    waiting_ += piece;
    const size_t whole = waiting_.size() - (last ? 0 : UnfinishedBytes(waiting_));
    auto characters = Json::parse(Dump(waiting_.substr(0, whole))).get<std::string>();
    waiting_.erase(0, whole);
    std::erase(characters, '\0');
    text_ += characters;
    if (callbacks_.on_text != nullptr && !characters.empty())
      callbacks_.on_text(callbacks_.user, characters.c_str());
  }

 private:
  const SingaCallbacks& callbacks_;
  std::string waiting_, text_;
};

std::string Generate(const Model& model, const char* json, const CallScope& call) {
  GenerateOptions options = GenerateOptionsOf(json);
  CharacterStream stream(call.callbacks());
  options.on_token = [&](std::string_view piece) { stream.Add(piece, false); };
  try {
    const Generation result = model.GenerateOne(options);
    stream.Add({}, true);
    return Dump({{"text", stream.text()},
                 {"finished", result.finished},
                 {"truncated", result.truncated},
                 {"tokens", result.tokens}});
  } catch (const Cancelled&) {
    return Dump({{"text", stream.text()}, {"finished", false}, {"truncated", false}});
  }
}

}  // namespace
}  // namespace singa::c_api

SingaStatus SingaModelGenerate(const SingaModel* model, const char* options,
                               const SingaCallbacks* callbacks, char** result) {
  namespace api = singa::c_api;
  return api::ReturningText(result, [&] {
    return api::Generate(api::NotNull(model, "model")->model(), options, api::CallScope(callbacks));
  });
}
