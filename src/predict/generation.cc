#include "predict/generation.h"

#include <algorithm>

#include "core/check.h"
#include "core/random.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/format.h"
#include "io/text_file.h"
#include "net/layer_state.h"
#include "predict/sampling.h"

namespace singa {
namespace {

data::Chat ChatOf(std::span<const ChatMessage> turns) {
  data::Chat chat;
  for (const auto& [role, content] : turns) {
    Require(role == "system" || role == "user" || role == "assistant",
            "a turn has the role \"{}\", which must be system, user or assistant", role);
    chat.messages.push_back({role, content});
  }
  return chat;
}

/// Calls `visit` for each line that is not blank, as a user's turn or as a text to go on from.
void ForEachPromptLine(const io::Path& path, const std::string& encoding, bool chats,
                       const std::function<void(data::TextRow&&)>& visit) {
  const std::string text = io::ReadEncodedText(io::InputFile(path), encoding);
  Require(text.find_first_not_of(" \t\r\n") != std::string::npos, "{}: it has no prompts", path.string());
  int64_t number = 0;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    end = std::min(text.find('\n', begin), text.size());
    std::string line = text.substr(begin, end - begin);
    if (line.ends_with('\r')) line.pop_back();
    data::TextRow row{.chat = {}, .text = {}, .place = fmt::format("{}:{}", path.string(), ++number)};
    if (line.find_first_not_of(" \t") == std::string::npos) continue;
    if (chats) {
      row.chat.messages = {{"user", std::move(line)}};
    } else {
      row.text = std::move(line);
    }
    visit(std::move(row));
  }
}

/// Ends the reading of a file.
struct Enough : std::exception {};

}  // namespace

Generator::Generator(const NeuralNet& shapes, const BuildDecoder& build, const std::string& source,
                     const GenerateOptions& options)
    : shapes_(shapes), build_(build), source_(source), options_(options) {
  RequireSamplingOptions(options);
  const Layer& input = *shapes.layers().front();
  const Layer& output = *shapes.layers().back();
  if (data::IsText(input.ToProto())) vocabulary_ = shapes.setup().data->VocabularyOf(input.ToProto());
  Require(vocabulary_ && output.state().probabilities == Probabilities::kSoftmax &&
              output.shape().rank() == 3 && output.shape()[1] == input.shape()[1] &&
              output.shape()[2] >= vocabulary_->size(),
          "{}: this model cannot generate; that takes a kTextInput, and a kSoftmaxLoss on scores "
          "for each position, in a net that is not unrolled",
          source);
  const TextProto& conf = input.ToProto().text_conf();
  context_ = input.shape()[1];
  if (!data::HasRowsOfText(input.ToProto())) return;
  encoder_.emplace(vocabulary_, conf, data::TextEncoder::Date::kToday);
  if (conf.has_context_length()) context_ = conf.context_length();
}

std::vector<int32_t> Generator::StartOfEmptyText() const {
  if (encoder_ && !encoder_->end_ids().empty()) return {encoder_->end_ids().front()};
  if (const data::Tokenizer* tokenizer = vocabulary_->tokenizer())
    return {tokenizer->Find("<|endoftext|>").value_or(0)};
  const bool has_newline = vocabulary_->symbols().find('\n') != std::string::npos;
  return has_newline ? vocabulary_->Encode("\n", "") : std::vector{0};
}

Generator::Request Generator::RequestFor(data::TextRow row) const {
  std::vector<data::Message>& turns = row.chat.messages;
  Request request{.result = {}, .tokens = {}, .chat = !turns.empty()};
  Require(!request.chat || encoder_, "{}: it is no model for chats, so it takes only a prompt", source_);
  request.result.prompt = request.chat ? turns.back().content : row.text;
  std::vector<int32_t> ids =
      encoder_ ? encoder_->EncodePrompt(row) : vocabulary_->Encode(row.text, row.place);
  if (ids.empty()) ids = StartOfEmptyText();
  request.tokens.assign(ids.begin(), ids.end());
  request.most_tokens = std::ssize(ids) + options_.length;
  if (!encoder_) return request;
  Require(std::ssize(ids) <= context_, "{}: it has {} tokens, and the model takes at most {}",
          row.place, ids.size(), context_);
  request.most_tokens = std::min(request.most_tokens, context_ + 1);
  return request;
}

void Generator::RunWith(Decoder& decoder, std::span<Request> requests) const {
  const uint64_t key = RandomKey(options_.seed, "generate");
  std::vector<StoppingText> texts(requests.size(), StoppingText(options_.stop));
  std::vector<const std::vector<float>*> growing;
  for (const Request& request : requests) growing.push_back(options_.length > 0 ? &request.tokens : nullptr);
  const auto draw = [&](size_t i, std::span<float> scores) {
    auto& [result, tokens, chat, most_tokens] = requests[i];
    const auto id = static_cast<int32_t>(SampleToken(scores.first(vocabulary_->size()), tokens, options_,
                                   options_.temperature.value_or(chat ? 0 : 1), RandomUniform(key, result.tokens)));
    const bool starts_answer = chat && result.tokens == 0;
    ++result.tokens;
    tokens.push_back(static_cast<float>(id));
    result.finished = (encoder_ && std::ranges::count(encoder_->end_ids(), id) > 0) ||
                      texts[i].Append(encoder_ ? encoder_->tokenizer().Decode(id, starts_answer)
                                               : vocabulary_->Decode(id));
    const bool whole = result.finished || std::ssize(tokens) == most_tokens;
    if (whole) growing[i] = nullptr;
    if (const std::string_view piece = texts[i].Release(whole); options_.on_token && !piece.empty())
      options_.on_token(piece);
  };
  while (std::ranges::count(growing, nullptr) < std::ssize(growing)) decoder.Next(growing, draw);
  for (size_t i = 0; i < requests.size(); ++i) requests[i].result.text = texts[i].text();
}

void Generator::Run(std::span<Request> requests) const {
  const int64_t most = std::ranges::max(requests, {}, &Request::most_tokens).most_tokens;
  const int64_t window = encoder_ ? std::min(most, context_) : context_;
  if (encoder_ && options_.cache) {
    if (const auto decoder = MakeBatchDecoder(build_, std::ssize(requests), window)) {
      RunWith(*decoder, requests);
      return;
    }
  }
  for (Request& request : requests) {
    RunWith(*MakeSingleDecoder(shapes_, build_, {window, request.most_tokens, options_.cache}),
            {&request, 1});
  }
}

Generation Generator::ForOptions() const {
  Require(options_.prompt.empty() || options_.chat.empty(), "give a prompt or a chat, and not both");
  Request request = RequestFor({.chat = ChatOf(options_.chat),
                                .text = options_.prompt,
                                .place = options_.chat.empty() ? "the prompt" : "the chat"});
  Run({&request, 1});
  return std::move(request.result);
}

void Generator::ForFile(const io::Path& prompts, const std::string& encoding,
                        const std::function<bool(const Generation&)>& on_result) const {
  constexpr size_t kMostTexts = 32;
  constexpr int64_t kMostCachedTokens = 16384;
  Require(options_.prompt.empty() && !options_.on_token,
          "with a file of prompts, there is no other prompt, and the results do not stream");
  const data::Chat opening = ChatOf(options_.chat);
  std::vector<Request> batch;
  int64_t longest = 0;
  const auto flush = [&] {
    if (!batch.empty()) Run(batch);
    for (const Request& request : std::exchange(batch, {})) {
      if (!on_result(request.result)) throw Enough();
    }
    longest = 0;
  };
  const auto add = [&](data::TextRow&& row) {
    std::vector<data::Message>& turns = row.chat.messages;
    Require(!row.continues, "{}: it is too long for a prompt", row.place);
    std::optional<std::string> expected;
    if (!turns.empty() && turns.back().role == "assistant") {
      expected = std::move(turns.back().content);
      turns.pop_back();
      Require(!turns.empty(), "{}: it has no turn before its answer", row.place);
    }
    if (!turns.empty() && turns.front().role != "system")
      turns.insert(turns.begin(), opening.messages.begin(), opening.messages.end());
    const std::string place = row.place;
    Request request = RequestFor(std::move(row));
    request.result.source = place;
    request.result.expected = std::move(expected);
    const int64_t cached = std::max(longest, request.most_tokens) * (std::ssize(batch) + 1);
    if (batch.size() == kMostTexts || cached > kMostCachedTokens) flush();
    longest = std::max(longest, request.most_tokens);
    batch.push_back(std::move(request));
  };
  try {
    if (Lowered(prompts.extension()) == ".txt") {
      ForEachPromptLine(prompts, encoding, encoder_ && encoder_->has_template(), add);
    } else {
      data::ForEachTextRow(prompts, encoding, add, false);
    }
    flush();
  } catch (const Enough&) {
    return;
  }
}

}  // namespace singa
