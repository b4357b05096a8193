#include "data/text/text_encoder.h"

#include <algorithm>

#include "core/check.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

void AppendTokens(std::span<const int32_t> ids, bool trained, LabelledTokens& tokens) {
  tokens.ids.insert(tokens.ids.end(), ids.begin(), ids.end());
  tokens.trained.resize(tokens.ids.size(), trained);
}

/// Runs `render`, and puts the row's place before what the template says against it.
template <typename Render>
auto RenderAt(const std::string& place, const Render& render) {
  try {
    return render();
  } catch (const InputError& error) {
    Fail("{}: {}", place, error.what());
  }
}

}  // namespace

TextEncoder::TextEncoder(std::shared_ptr<const Vocabulary> vocabulary, const TextProto& conf,
                         Date date)
    : vocabulary_(std::move(vocabulary)) {
  ChatTemplate::Options options{.special_tokens = {},
                                .date = date == Date::kToday ? "" : conf.template_date()};
  for (const SpecialTokenProto& token : conf.special_token())
    options.special_tokens[token.name()] = token.text();
  if (const auto eos = options.special_tokens.find("eos_token");
      eos != options.special_tokens.end()) {
    const std::optional<int32_t> id = tokenizer().Find(eos->second);
    if (!id)
      FailField("text_conf.special_token", "the tokenizer lacks the eos_token \"{}\"", eos->second);
    end_ids_.push_back(*id);
  }
  for (const int32_t id : conf.end_token_id()) {
    if (id < tokenizer().size() && std::ranges::count(end_ids_, id) == 0) end_ids_.push_back(id);
  }
  for (const int32_t id : end_ids_) end_tokens_.push_back(tokenizer().Spelling(id));
  if (!end_tokens_.empty()) options.special_tokens.try_emplace("eos_token", end_tokens_.front());
  if (!conf.chat_template().empty()) {
    WithinField("text_conf.chat_template", "", [&] {
      template_.emplace(conf.chat_template(), "the chat template", std::move(options));
    });
  }
  const std::vector<int32_t> probe = tokenizer().Encode("a", "");
  adds_space_ = !probe.empty() && tokenizer().Decode(probe.front()).starts_with(' ');
}

void TextEncoder::RequireCompletion(const TextRow& row) const {
  const std::vector<Message>& turns = row.chat.messages;
  Require(row.from_completion && turns.size() <= 2 && turns.front().role == "user",
          "{}: the model has no chat template, so it takes only a text, or a prompt and its "
          "completion; `singa init` writes one into a job's text_conf.chat_template",
          row.place);
}

/// An answer's tokens follow those that its prompt has by itself, as they do in generating. Where a
/// part cannot be encoded alone, it gets the tokens that it adds to the text before it.
LabelledTokens TextEncoder::EncodePiece(const ChatTemplate::Piece& piece,
                                        const std::string& place) const {
  LabelledTokens tokens;
  size_t done = 0;
  const auto extend = [&](size_t end, bool trained) {
    const size_t begin = adds_space_ ? 0 : done;
    const std::vector<int32_t> ids =
        tokenizer().Encode(std::string_view(piece.text).substr(begin, end - begin), place);
    const size_t known = adds_space_ ? std::ranges::mismatch(ids, tokens.ids).in1 - ids.begin() : 0;
    if (adds_space_) {
      tokens.ids.resize(known);
      tokens.trained.resize(known);
    }
    AppendTokens(std::span(ids).subspan(known), trained, tokens);
    done = end;
  };
  for (const auto& [begin, end] : piece.answers) {
    extend(begin, false);
    extend(end, true);
  }
  return tokens;
}

std::vector<LabelledTokens> TextEncoder::EncodeChat(const TextRow& row) const {
  std::vector<LabelledTokens> sequences;
  if (template_) {
    for (const ChatTemplate::Piece& piece :
         RenderAt(row.place, [&] { return template_->RenderForTraining(row.chat, end_tokens_); }))
      sequences.push_back(EncodePiece(piece, row.place));
    return sequences;
  }
  RequireCompletion(row);
  const std::string& prompt = row.chat.messages.front().content;
  const std::string text = prompt + row.chat.messages.back().content;
  LabelledTokens& joined =
      sequences.emplace_back(EncodePiece({text, {{prompt.size(), text.size()}}}, row.place));
  const std::span<const int32_t> start = tokenizer().prefix();
  joined.ids.insert(joined.ids.begin(), start.begin(), start.end());
  joined.trained.insert(joined.trained.begin(), start.size(), false);
  AppendTokens(EndOfDocument(), true, joined);
  return sequences;
}

std::vector<int32_t> TextEncoder::EncodePrompt(const TextRow& row) const {
  const bool chat = !row.chat.messages.empty();
  if (chat && template_) {
    return tokenizer().Encode(
        RenderAt(row.place, [&] { return template_->Render(row.chat, true); }), row.place);
  }
  if (chat) RequireCompletion(row);
  std::vector<int32_t> ids =
      tokenizer().Encode(chat ? row.chat.messages.front().content : row.text, row.place);
  const std::span<const int32_t> start = tokenizer().prefix();
  if (!row.continues) ids.insert(ids.begin(), start.begin(), start.end());
  return ids;
}

std::vector<int32_t> TextEncoder::EndOfDocument() const {
  std::vector<int32_t> ids(tokenizer().suffix().begin(), tokenizer().suffix().end());
  if (ids.empty() && !end_ids_.empty()) ids.push_back(end_ids_.front());
  return ids;
}

}  // namespace singa::data
