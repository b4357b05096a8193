#include "data/text/chat/chat_template.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <ctime>

#include "core/check.h"
#include "core/printable.h"
#include "data/text/chat/chat_values.h"
#include "data/text/jinja/interpreter.h"
#include "data/text/jinja/parser.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

std::chrono::year_month_day DayOf(std::string_view date, std::string_view source) {
  using std::chrono::year;
  if (date.empty()) {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    localtime_r(&now, &local);
    return year(local.tm_year + 1900) / (local.tm_mon + 1) / local.tm_mday;
  }
  bool valid = date.size() == 10 && date[4] == '-' && date[7] == '-';
  const auto field = [&](size_t at, size_t size) {
    uint16_t number = 0;
    valid = valid && std::from_chars(&date[at], &date[at] + size, number).ptr == &date[at] + size;
    return int{number};
  };
  const std::chrono::year_month_day day = year(field(0, 4)) / field(5, 2) / field(8, 2);
  Require(valid && day.ok(), "{}: \"{}\" is no date of the form YYYY-MM-DD", source, date);
  return day;
}

/// Returns where each end token in a text ends. Of two that start together, the longer counts.
std::vector<size_t> EndsOfTokens(std::string_view text, std::span<const std::string> tokens) {
  std::vector<std::pair<size_t, size_t>> found;
  for (const std::string& token : tokens) {
    if (token.empty()) continue;
    for (size_t at = text.find(token); at != std::string::npos; at = text.find(token, at + 1))
      found.emplace_back(at, at + token.size());
  }
  std::ranges::sort(found, [](const auto& a, const auto& b) {
    return a.first != b.first ? a.first < b.first : a.second > b.second;
  });
  std::vector<size_t> ends;
  for (const auto& [start, end] : found) {
    if (ends.empty() || start >= ends.back()) ends.push_back(end);
  }
  return ends;
}

/// Returns how much of a rendered turn is the answer. An end token that the message itself spells
/// does not close it.
size_t SizeOfAnswer(std::string_view turn, const Message& message,
                    std::span<const std::string> end_tokens) {
  const size_t spelled = EndsOfTokens(message.content, end_tokens).size() +
                         EndsOfTokens(message.extra, end_tokens).size();
  const std::vector<size_t> ends = EndsOfTokens(turn, end_tokens);
  return spelled < ends.size() ? ends[spelled] : turn.size();
}

}  // namespace

class ChatTemplate::Impl {
 public:
  Impl(std::string_view text, std::string_view source, Options options)
      : source_(source),
        program_(jinja::Parse(text, source)),
        special_tokens_(std::move(options.special_tokens)),
        today_(DayOf(options.date, source)) {}

  const std::string& source() const { return source_; }

  /// Renders the first `count` messages.
  std::string Render(const ChatValues& chat, size_t count, bool add_generation_prompt) const {
    using jinja::Value;
    Require(count > 0, "{}: a chat needs at least one message", source_);
    std::vector<Value> variables;
    variables.reserve(8 + 2 * special_tokens_.size());
    const auto add = [&](std::string_view name, const Value& value) {
      variables.insert(variables.end(), {Value::String(name), value});
    };
    add("messages", chat.Messages(count));
    add("add_generation_prompt", Value::Bool(add_generation_prompt));
    add("tools", chat.tools());
    add("documents", Value::None());
    for (const auto& [name, spelling] : special_tokens_) add(name, Value::String(spelling));
    return jinja::Render(program_, source_, {variables, chat.bytes(), today_});
  }

  /// Returns the prompt that generating would see before the message at `index`, followed by that
  /// turn, which is the only answer.
  Piece RenderAnswer(const Chat& chat, const ChatValues& values, size_t index,
                     std::span<const std::string> end_tokens) const {
    const Message& message = chat.messages[index];
    const std::string prompt = Render(values, index, true);
    std::string text = Render(values, index + 1, false);
    if (!text.starts_with(prompt)) text = prompt + TurnByItself(message);
    if (CallsTools(message)) RequireToolCallsShown(message);
    const std::string_view turn = std::string_view(text).substr(prompt.size());
    Require(!turn.empty(), "{}: the template writes nothing for an assistant's turn", source_);
    const size_t end = prompt.size() + SizeOfAnswer(turn, message, end_tokens);
    return {std::move(text), {{prompt.size(), end}}};
  }

 private:
  /// Returns what the template writes for an answer to a bare question. This serves a template that
  /// changes the prompt once it is answered, as Mistral's moves the system message.
  std::string TurnByItself(const Message& answer) const {
    const Chat chat{{{"user", "?"}, answer}};
    const ChatValues values(chat);
    const std::string prompt = Render(values, 1, true);
    const std::string text = Render(values, 2, false);
    if (text.starts_with(prompt)) return text.substr(prompt.size());
    const size_t same = std::ranges::mismatch(prompt, text).in1 - prompt.begin();
    Fail(
        "{}: the template's generation prompt has \"{}\" where a finished turn has \"{}\", so a "
        "model cannot be trained on what it will see; give a template in which the two agree",
        source_, Printable(prompt.substr(same, 40)), Printable(text.substr(same, 40)));
  }

  /// Otherwise the model would learn to say nothing where it should call a tool.
  void RequireToolCallsShown(const Message& message) const {
    const auto render = [&](const Message& answer) {
      const Chat chat{{{"user", "?"}, answer}};
      return Render(ChatValues(chat), 2, false);
    };
    Require(render(message) != render({message.role, message.content}),
            "{}: this chat has tool calls, and the template does not write them", source_);
  }

  std::string source_;
  jinja::Program program_;
  std::map<std::string, std::string> special_tokens_;
  std::chrono::year_month_day today_;
};

ChatTemplate::ChatTemplate(std::string_view text, std::string_view source, Options options)
    : impl_(std::make_shared<const Impl>(text, source, std::move(options))) {}

std::string ChatTemplate::Render(const Chat& chat, bool add_generation_prompt) const {
  return impl_->Render(ChatValues(chat), chat.messages.size(), add_generation_prompt);
}

std::vector<ChatTemplate::Piece> ChatTemplate::RenderForTraining(
    const Chat& chat, std::span<const std::string> end_tokens) const {
  const ChatValues values(chat);
  std::vector<size_t> answers = AnswersOf(chat);
  std::vector<Piece> pieces;
  // From the last answer back, so that each can join a longer text that starts as its own does.
  std::ranges::reverse(answers);
  for (const size_t index : answers) {
    Piece piece = impl_->RenderAnswer(chat, values, index, end_tokens);
    const std::pair<size_t, size_t> answer = piece.answers.front();
    const std::string_view needed = std::string_view(piece.text).substr(0, answer.second);
    const auto longer = std::ranges::find_if(pieces, [&](const Piece& other) {
      return other.answers.back().first >= answer.second && other.text.starts_with(needed);
    });
    if (longer != pieces.end()) {
      longer->answers.push_back(answer);
    } else {
      io::RequireMemory(impl_->source(), piece.text.size());
      pieces.push_back(std::move(piece));
    }
  }
  std::ranges::reverse(pieces);
  for (Piece& piece : pieces) std::ranges::reverse(piece.answers);
  return pieces;
}

}  // namespace singa::data
