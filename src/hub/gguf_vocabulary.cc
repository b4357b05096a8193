#include "hub/gguf_vocabulary.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/check.h"
#include "data/text/tokenizer/unicode.h"
#include "hub/tokenizer_pipeline.h"

namespace singa::hub {
namespace {

using SpacePrefix = TokenizerPipeline::SpacePrefix;

constexpr int32_t kNormalToken = 1, kControlToken = 3, kUserDefinedToken = 4, kUnusedToken = 5,
                  kByteToken = 6;

[[noreturn]] void RefuseTokenizer(const SourceModel& model, const std::string& why) {
  Fail("{}: llama.cpp would cut texts into other tokens, as {}; use --format hf", model.source(),
       why);
}

/// Names the steps before the model, as in "NFKC, Whitespace".
std::string StepsOf(const TokenizerPipeline& pipeline) {
  std::string names;
  for (const auto& [stage, list] :
       {std::pair("normalizer", "normalizers"), {"pre_tokenizer", "pretokenizers"}}) {
    std::string steps;
    for (const Component& step : pipeline.root()[stage].Steps(list))
      steps += (steps.empty() ? "" : ", ") + step.type();
    names += fmt::format("{}{} [{}]", names.empty() ? "" : " and ", stage, steps);
  }
  return names;
}

/// Each merge as "left right", the best first.
std::vector<std::string> SpelledMerges(const TokenizerPipeline& pipeline) {
  std::vector<std::string> merges;
  std::string_view rest = pipeline.merges().spellings;
  for (const auto& [left, right] : pipeline.merges().lengths) {
    merges.push_back(fmt::format("{} {}", rest.substr(0, left), rest.substr(left, right)));
    rest.remove_prefix(left + right);
  }
  return merges;
}

/// llama.cpp joins any two neighbours that together are a token, those with the highest score
/// first. That is BPE if a token's score falls with the rank of the merge that completes it.
class MergeScores {
 public:
  explicit MergeScores(const std::vector<std::string>& merges) {
    for (const std::string& merge : merges) ranks_[merge] = count_++;
  }

  /// Returns nothing for a token that llama.cpp would make, and BPE would not.
  std::optional<float> Of(std::string_view token) const {
    std::vector<std::string> parts;
    for (; !token.empty(); token.remove_prefix(parts.back().size()))
      parts.emplace_back(token.substr(0, data::tokenization::FirstCharacter(token).length));
    int64_t last = 0;
    while (parts.size() > 1) {
      std::pair<int64_t, size_t> best(count_, 0);
      for (size_t i = 1; i < parts.size(); ++i) {
        const auto rank = ranks_.find(parts[i - 1] + " " + parts[i]);
        if (rank != ranks_.end()) best = std::min(best, {rank->second, i});
      }
      last = best.first;
      if (last == count_) break;
      parts[best.second - 1] += parts[best.second];
      parts.erase(parts.begin() + static_cast<int64_t>(best.second));
    }
    return parts.size() == 2 ? std::nullopt : std::optional(-static_cast<float>(last));
  }

 private:
  std::unordered_map<std::string, int64_t> ranks_;
  int64_t count_ = 0;
};

struct TokenList {
  std::vector<std::string> spellings;
  std::vector<int32_t> types;
};

/// It has a token for each row of the embedding.
TokenList ListTokens(const SourceModel& model, const TokenizerPipeline& pipeline) {
  const data::Tokenizer& tokenizer = model.tokenizer();
  const int64_t size = model.config().Size("vocab_size");
  Require(tokenizer.size() <= size, "{}: its tokenizer has {} tokens, and its embedding only {}",
          model.source(), tokenizer.size(), size);
  TokenList list;
  for (int32_t id = 0; id < size; ++id) {
    const std::string& spelling = tokenizer.Spelling(id);
    list.spellings.push_back(spelling.empty() ? fmt::format("[PAD{}]", id) : spelling);
    list.types.push_back(spelling.empty() ? kUnusedToken : kNormalToken);
  }
  // The space that is put before a text is then also put before such a token, to look for it.
  const bool prepends = pipeline.SentencePiecePrefix() == SpacePrefix::kAfterEachAddedToken;
  for (const Component& added : pipeline.AddedTokens()) {
    const std::string& content = added["content"].Text();
    for (const std::string_view flag : {"lstrip", "rstrip", "single_word", "normalized"}) {
      if (added[flag].Flag(false) && (prepends || flag != "normalized"))
        RefuseTokenizer(model,
                        fmt::format("it ignores the {} of the added token \"{}\"", flag, content));
    }
    if (const std::optional<int32_t> id = tokenizer.Find(content))
      list.types[*id] = tokenizer.IsSpecial(*id) ? kControlToken : kUserDefinedToken;
  }
  return list;
}

void SetSentencePieces(const SourceModel& model, const TokenizerPipeline& pipeline, TokenList& list,
                       GgufFile& file) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string spelling = fmt::format("<0x{:02X}>", byte);
    const std::optional<int32_t> id = model.tokenizer().Find(spelling);
    if (!id) RefuseTokenizer(model, "it needs the byte token " + spelling);
    list.types[*id] = kByteToken;
  }
  const MergeScores merges(SpelledMerges(pipeline));
  std::vector<float> scores(list.spellings.size());
  for (size_t id = 0; id < scores.size(); ++id) {
    if (list.types[id] != kNormalToken) continue;
    const std::optional<float> score = merges.Of(list.spellings[id]);
    if (!score)
      RefuseTokenizer(model,
                      fmt::format("it would make \"{}\", which no merge does", list.spellings[id]));
    scores[id] = *score;
  }
  file.SetText("tokenizer.ggml.model", "llama");
  file.SetText("tokenizer.ggml.pre", "default");
  file.SetList("tokenizer.ggml.scores", scores);
}

/// Returns the text of a short chat, to see how the template starts one.
std::string StartOfChats(const SourceModel& model) {
  const data::ChatTemplate chat_template(model.text().chat_template(),
                                         model.source() + ": its chat template",
                                         {.special_tokens = model.SpecialTokens()});
  data::Chat chat;
  chat.messages.push_back({.role = "user", .content = "a"});
  return chat_template.Render(chat, true);
}

/// Sets the ids of the special tokens, and returns those that llama.cpp gives a template.
std::map<std::string, std::string> SetSpecialTokens(const SourceModel& model, GgufFile& file) {
  constexpr std::array kEndKeys = {"eos", "eot", "eom"};
  const std::span<const int32_t> ends = model.encoder().end_ids();
  Require(!ends.empty() && ends.size() <= kEndKeys.size(),
          "{}: it has {} end tokens, and GGUF holds 1 to {}; use --format hf", model.source(),
          ends.size(), kEndKeys.size());
  const auto set = [&](const char* name, std::optional<int32_t> id) {
    if (id) file.SetNumber(fmt::format("tokenizer.ggml.{}_token_id", name), *id);
  };
  for (size_t i = 0; i < ends.size(); ++i) set(kEndKeys[i], ends[i]);
  // Without one, llama.cpp would take an arbitrary token for the first.
  const std::span<const int32_t> prefix = model.tokenizer().prefix();
  const int32_t first =
      prefix.empty() ? model.IdOf("bos_token").value_or(ends.front()) : prefix.front();
  set("bos", first);
  set("padding", model.IdOf("pad_token"));
  set("unknown", model.IdOf("unk_token"));
  return {{"bos_token", model.tokenizer().Spelling(first)},
          {"eos_token", model.tokenizer().Spelling(ends.front())}};
}

/// llama.cpp starts chats and plain texts alike, so a model with a template gets what its chats
/// need.
void SetStartOfTexts(const SourceModel& model, const TokenizerPipeline& pipeline, GgufFile& file) {
  const auto provided = SetSpecialTokens(model, file);
  const bool chats = model.encoder().has_template();
  const size_t first_tokens = model.tokenizer().prefix().size();
  const SpacePrefix space = pipeline.SentencePiecePrefix().value_or(SpacePrefix::kNowhere);
  const bool start_matters = first_tokens > 0 || space == SpacePrefix::kAtStart;
  const std::string start = chats && start_matters ? StartOfChats(model) : "";
  if (first_tokens > 1) RefuseTokenizer(model, "it puts at most one token before a text");
  file.SetFlag("tokenizer.ggml.add_bos_token",
               first_tokens == 1 && (!chats || start.starts_with(provided.at("bos_token"))));
  file.SetFlag("tokenizer.ggml.add_eos_token", false);

  // llama.cpp puts a space after each added token too, or else nowhere.
  file.SetFlag("tokenizer.ggml.add_space_prefix", space == SpacePrefix::kAfterEachAddedToken ||
                                                      (space == SpacePrefix::kAtStart && !chats));
  if (!chats) return;
  const bool starts_with_word =
      !start.starts_with(' ') &&
      std::ranges::none_of(pipeline.AddedTokens(), [&](const Component& added) {
        return start.starts_with(added["content"].Text());
      });
  file.SetText(
      "tokenizer.chat_template",
      model.TemplateFor(provided, space == SpacePrefix::kAtStart && starts_with_word ? " " : ""));
}

}  // namespace

void SetGgufVocabulary(const SourceModel& model, GgufFile& file) {
  const TokenizerPipeline pipeline(model.tokenizer(), model.source());
  TokenList list = ListTokens(model, pipeline);
  if (const std::optional<std::string> name = pipeline.ByteLevelName()) {
    file.SetText("tokenizer.ggml.model", "gpt2");
    file.SetText("tokenizer.ggml.pre", *name);
    file.SetList("tokenizer.ggml.merges", SpelledMerges(pipeline));
  } else if (pipeline.SentencePiecePrefix()) {
    SetSentencePieces(model, pipeline, list, file);
  } else {
    RefuseTokenizer(model, fmt::format("singa knows none of its tokenizers that has this {}, with "
                                       "their settings",
                                       StepsOf(pipeline)));
  }
  file.SetList("tokenizer.ggml.tokens", list.spellings);
  file.SetList("tokenizer.ggml.token_type", list.types);
  SetStartOfTexts(model, pipeline, file);
}

}  // namespace singa::hub
