#include "predict/generation.h"

#include <algorithm>

#include "core/check.h"
#include "core/printable.h"
#include "core/random.h"
#include "core/system/cancellation.h"
#include "data/catalog.h"
#include "data/format.h"
#include "data/text/jinja/strings.h"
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

std::string_view WithoutOuterSpace(std::string_view text) {
  return data::jinja::StripRight(data::jinja::StripLeft(text));
}

/// Whether a text that grows may yet be one of the answers. Its last character may be unfinished.
bool MayBecomeOneOf(std::string_view text, std::span<const std::string> answers) {
  text.remove_suffix(UnfinishedBytes(text));
  text = WithoutOuterSpace(text);
  return std::ranges::any_of(answers,
                             [&](const std::string& answer) { return answer.starts_with(text); });
}

/// Returns the text that training has the model write last, without its end token. A template may
/// make that differ from the turn's content, as by a call of a tool.
std::string TrainedAnswerOf(const data::TextRow& row, const data::TextEncoder& encoder) {
  const std::vector<data::LabelledTokens> sequences = encoder.EncodeChat(row);
  Require(!sequences.empty(), "{}: the chat template leaves out its answers", row.place);
  const auto& [ids, trained] = sequences.back();
  size_t first = ids.size();
  while (first > 0 && trained[first - 1]) --first;
  std::string text;
  for (size_t i = first; i < ids.size() && std::ranges::count(encoder.end_ids(), ids[i]) == 0; ++i)
    text += encoder.tokenizer().Decode(ids[i]);
  return text;
}

}  // namespace

Generator::Generator(const LoadedModel& model, const GenerateOptions& options,
                     data::TextEncoder::Date date)
    : model_(model),
      options_(options),
      build_([&model](int64_t rows, const std::shared_ptr<DecodeState>& state) {
        return model.Build({rows, {}}, state);
      }) {
  const NeuralNet& shapes = *model.shapes;
  RequireSamplingOptions(options);
  const Layer& input = *shapes.layers().front();
  const Layer& output = *shapes.layers().back();
  if (data::IsText(input.ToProto()))
    vocabulary_ = shapes.setup().data->VocabularyOf(input.ToProto());
  Require(vocabulary_ && output.state().probabilities == Probabilities::kSoftmax &&
              output.shape().rank() == 3 && output.shape()[1] == input.shape()[1] &&
              output.shape()[2] >= vocabulary_->size(),
          "{}: this model cannot generate; that takes a kTextInput, and a kSoftmaxLoss on scores "
          "for each position, in a net that is not unrolled",
          model.source);
  const TextProto& conf = input.ToProto().text_conf();
  context_ = input.shape()[1];
  if (!data::HasRowsOfText(input.ToProto())) return;
  model.Naming([&] { encoder_.emplace(vocabulary_, conf, date); });
  if (conf.has_context_length()) context_ = conf.context_length();
}

std::vector<int32_t> Generator::StartOfEmptyText() const {
  if (encoder_ && !encoder_->end_ids().empty()) return {encoder_->end_ids().front()};
  if (const data::Tokenizer* tokenizer = vocabulary_->tokenizer())
    return {tokenizer->Find("<|endoftext|>").value_or(0)};
  const bool has_newline = vocabulary_->symbols().find('\n') != std::string::npos;
  return has_newline ? vocabulary_->Encode("\n", "") : std::vector{0};
}

std::optional<std::string> Generator::TakeAnswer(data::TextRow& row) {
  std::vector<data::Message>& turns = row.chat.messages;
  if (turns.empty() || turns.back().role != "assistant") return std::nullopt;
  std::string answer = std::move(turns.back().content);
  turns.pop_back();
  Require(!turns.empty(), "{}: it has no turn before its answer", row.place);
  return answer;
}

void Generator::PrependOpening(data::TextRow& row) const {
  const std::vector<data::Message> opening = ChatOf(options_.chat).messages;
  if (opening.empty()) return;
  std::vector<data::Message>& turns = row.chat.messages;
  Require(!turns.empty(), "{}: it is a text to go on from, and only a chat can have a {} turn",
          row.place, opening.front().role);
  const bool has_system = turns.front().role == "system";
  if (has_system && opening.front().role == "system") turns.erase(turns.begin());
  const bool keeps_system = has_system && opening.front().role != "system";
  turns.insert(turns.begin() + (keeps_system ? 1 : 0), opening.begin(), opening.end());
}

void Generator::RequireSystemTurnIsRead(const data::TextRow& row) const {
  if (!encoder_ || options_.chat.empty() || options_.chat.front().role != "system") return;
  data::TextRow other = row;
  other.chat.messages.front().content += "?";
  Require(encoder_->EncodePrompt(row) != encoder_->EncodePrompt(other),
          "{}: its chat template leaves out the system turn; put that text in the user's turn",
          model_.source);
}

Generator::Request Generator::RequestFor(const data::TextRow& row, int64_t length) const {
  const std::vector<data::Message>& turns = row.chat.messages;
  Request request{.result = {}, .tokens = {}, .chat = !turns.empty()};
  Require(!request.chat || encoder_, "{}: it is no model for chats, so it takes only a prompt",
          model_.source);
  Require(!request.chat || turns.back().role != "system",
          "{}: it ends with a system turn, so there is nothing to answer", row.place);
  RequireSystemTurnIsRead(row);
  request.result.prompt = request.chat ? turns.back().content : row.text;
  std::vector<int32_t> ids =
      encoder_ ? encoder_->EncodePrompt(row) : vocabulary_->Encode(row.text, row.place);
  if (ids.empty()) ids = StartOfEmptyText();
  request.tokens.assign(ids.begin(), ids.end());
  request.most_tokens = std::ssize(ids) + length;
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
  for (const Request& request : requests)
    growing.push_back(std::ssize(request.tokens) < request.most_tokens ? &request.tokens : nullptr);
  const bool narrowed = options_.top_k > 0 || options_.top_p < 1;
  const bool can_finish = !options_.stop.empty() || (encoder_ && !encoder_->end_ids().empty());
  const auto draw = [&](size_t i, std::span<float> scores) {
    auto& [result, tokens, chat, most_tokens, right_answers] = requests[i];
    const auto id =
        static_cast<int32_t>(SampleToken(scores.first(vocabulary_->size()), tokens, options_,
                                         options_.temperature.value_or(chat && !narrowed ? 0 : 1),
                                         RandomUniform(key, result.tokens)));
    const bool starts_answer = chat && result.tokens == 0;
    ++result.tokens;
    tokens.push_back(static_cast<float>(id));
    result.finished = (encoder_ && std::ranges::count(encoder_->end_ids(), id) > 0) ||
                      texts[i].Append(encoder_ ? encoder_->tokenizer().Decode(id, starts_answer)
                                               : vocabulary_->Decode(id));
    const bool whole = result.finished || std::ssize(tokens) == most_tokens ||
                       (!right_answers.empty() && !MayBecomeOneOf(texts[i].text(), right_answers));
    result.truncated = whole && can_finish && !result.finished;
    if (whole) growing[i] = nullptr;
    if (const std::string_view piece = texts[i].Release(whole); options_.on_token && !piece.empty())
      options_.on_token(piece);
  };
  while (std::ranges::count(growing, nullptr) < std::ssize(growing)) {
    ThrowIfCancelled();
    decoder.Next(growing, draw);
  }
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
    RunWith(
        *MakeSingleDecoder(*model_.shapes, build_, {window, request.most_tokens, options_.cache}),
        {&request, 1});
  }
}

Generation Generator::ForOptions() const {
  Require(options_.prompt.empty() || options_.chat.empty(),
          "give a prompt or a chat, and not both");
  Request request = RequestFor({.chat = ChatOf(options_.chat),
                                .text = options_.prompt,
                                .place = options_.chat.empty() ? "the prompt" : "the chat"},
                               options_.length);
  Run({&request, 1});
  return std::move(request.result);
}

void Generator::RunInBatches(std::span<Request> requests,
                             const std::function<bool(const Request&)>& on_done) const {
  constexpr int64_t kMostTexts = 32;
  constexpr int64_t kMostCachedTokens = 16384;
  while (!requests.empty()) {
    int64_t count = 1;
    for (int64_t longest = requests.front().most_tokens;
         count < std::min(std::ssize(requests), kMostTexts); ++count) {
      longest = std::max(longest, requests[count].most_tokens);
      if (longest * (count + 1) > kMostCachedTokens) break;
    }
    Run(requests.first(count));
    if (!std::ranges::all_of(requests.first(count), on_done)) return;
    requests = requests.subspan(count);
  }
}

std::vector<data::TextRow> Generator::ReadPrompts(const io::Path& file) const {
  const bool chats = !options_.chat.empty() || (encoder_ && encoder_->has_template());
  std::vector<data::TextRow> rows;
  int64_t line = 1;
  const auto add = [&](data::TextRow&& row) {
    if (!row.plain) {
      rows.push_back(std::move(row));
      return;
    }
    if (!row.continues) line = 1;
    const std::string source = row.place.substr(0, row.place.rfind(':'));
    for (size_t begin = 0, end = 0; begin < row.text.size(); begin = end + 1, ++line) {
      end = std::min(row.text.find('\n', begin), row.text.size());
      std::string text = row.text.substr(begin, end - begin);
      if (WithoutOuterSpace(text).empty()) continue;
      data::TextRow& prompt = rows.emplace_back();
      prompt.place = fmt::format("{}:{}", source, line);
      if (chats) {
        prompt.chat.messages = {{"user", std::move(text)}};
      } else {
        prompt.text = std::move(text);
      }
    }
  };
  data::ForEachTextRow(file, model_.encoding, add, false);
  return rows;
}

void Generator::ForRows(std::vector<data::TextRow> rows, const OnResult& on_result) const {
  Require(options_.prompt.empty() && !options_.on_token,
          "with a file of prompts, there is no other prompt, and the results do not stream");
  std::vector<Request> requests;
  for (data::TextRow& row : rows) {
    std::optional<std::string> expected = TakeAnswer(row);
    PrependOpening(row);
    if (!encoder_ && row.from_completion && row.chat.messages.size() == 1)
      row.text = std::exchange(row.chat, {}).messages.front().content;
    Generation& result = requests.emplace_back(RequestFor(row, options_.length)).result;
    result.source = std::exchange(row, {}).place;
    result.expected = std::move(expected);
  }
  RunInBatches(requests, [&](const Request& request) { return on_result(request.result); });
}

int64_t Generator::CountExactAnswers(std::vector<data::TextRow> chats) const {
  constexpr int64_t kMostSpaces = 32;
  if (!encoder_ || encoder_->end_ids().empty())
    Fail("{}: it has no end token, so none of its answers would end", model_.source);
  std::vector<Request> requests;
  for (data::TextRow& row : chats) {
    std::vector<std::string> right{std::string(WithoutOuterSpace(TrainedAnswerOf(row, *encoder_)))};
    const bool calls_tools = data::CallsTools(row.chat.messages.back());
    const std::string content = TakeAnswer(row).value_or("");
    if (!calls_tools) right.emplace_back(WithoutOuterSpace(content));
    // However the model cuts an answer into tokens, each has at least a byte.
    const int64_t length =
        std::ssize(std::ranges::max(right, {}, &std::string::size)) + kMostSpaces + 1;
    requests.emplace_back(RequestFor(std::exchange(row, {}), length)).right_answers =
        std::move(right);
  }
  // Answers of similar lengths keep a batch full to its end.
  std::ranges::sort(requests, {}, &Request::most_tokens);
  int64_t exact = 0;
  RunInBatches(requests, [&](const Request& request) {
    if (request.result.finished &&
        std::ranges::count(request.right_answers, WithoutOuterSpace(request.result.text)) > 0)
      ++exact;
    return true;
  });
  return exact;
}

}  // namespace singa
