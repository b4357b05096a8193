#include "hub/tokenizer_pipeline.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "data/text/tokenizer/pre_tokenizer.h"
#include "data/text/tokenizer/word_model.h"

namespace singa::hub {
namespace {

struct KnownSplit {
  const char* name;
  std::string_view regex;  ///< That of a Split. It is empty if ByteLevel uses its own.
  bool digits = false;     ///< Whether each digit is split off first.
  bool ignores_merges = false;
};

constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwenWords =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

/// llama.cpp's "tekken" is left out, as it only approximates its regular expression.
constexpr std::array kKnownSplits = {
    KnownSplit{.name = "gpt-2", .regex = ""},
    KnownSplit{.name = "smollm", .regex = "", .digits = true},
    KnownSplit{.name = "qwen2", .regex = kQwenWords},
    KnownSplit{.name = "llama-bpe", .regex = kLlama3Words, .ignores_merges = true},
    KnownSplit{.name = "dbrx", .regex = kLlama3Words},
};

bool SplitsAs(const KnownSplit& known, const std::vector<Component>& steps) {
  const bool own_regex = known.regex.empty();
  if (steps.size() != (own_regex && !known.digits ? 1 : 2)) return false;
  const Component& first = steps.front();
  const Component& last = steps.back();
  if (last.type() != "ByteLevel" || last["add_prefix_space"].Flag() ||
      last["use_regex"].Flag(true) != own_regex)
    return false;
  if (known.digits) return first.type() == "Digits" && first["individual_digits"].Flag();
  return own_regex ||
         (first.type() == "Split" && first["pattern"]["Regex"].TextOr("") == known.regex &&
          first["behavior"].TextOr("Isolated") == "Isolated");
}

}  // namespace

TokenizerPipeline::TokenizerPipeline(const data::Tokenizer& tokenizer, const std::string& source)
    : file_(tokenizer.json(), source) {}

std::vector<Component> TokenizerPipeline::AddedTokens() const {
  const Component added = root()["added_tokens"];
  return added.IsNull() ? std::vector<Component>() : added.Items();
}

bool TokenizerPipeline::IsAdded(const std::string& token) const {
  return std::ranges::any_of(
      AddedTokens(), [&](const Component& each) { return each["content"].Text() == token; });
}

std::string TokenizerPipeline::Normalizers() const {
  std::string steps;
  for (const Component& step : root()["normalizer"].Steps("normalizers")) {
    steps += (steps.empty() ? "" : " ") + step.type();
    if (step.type() == "Prepend") steps += fmt::format("({})", step["prepend"].Text());
    if (step.type() == "Replace")
      steps += fmt::format("({},{})", step["pattern"]["String"].TextOr(""), step["content"].Text());
  }
  return steps;
}

std::optional<std::string> TokenizerPipeline::ByteLevelName() const {
  if (data::tokenization::ModelTypeOf(root()["model"]) != "BPE") return std::nullopt;
  const std::vector<Component> steps = root()["pre_tokenizer"].Steps("pretokenizers");
  const std::string normalizers = Normalizers();
  for (const KnownSplit& known : kKnownSplits) {
    const bool normalizes_so =
        normalizers.empty() || (normalizers == "NFC" && known.regex == kQwenWords);
    if (normalizes_so && SplitsAs(known, steps) &&
        known.ignores_merges == root()["model"]["ignore_merges"].Flag(false))
      return known.name;
  }
  return std::nullopt;
}

bool TokenizerPipeline::IsQwens() const {
  return ByteLevelName() == "qwen2" && Normalizers() == "NFC";
}

std::optional<TokenizerPipeline::SpacePrefix> TokenizerPipeline::SentencePiecePrefix() const {
  using data::tokenization::PrependScheme;
  const Component model = root()["model"];
  if (data::tokenization::ModelTypeOf(model) != "BPE") return std::nullopt;
  if (!model["byte_fallback"].Flag(false) || model["ignore_merges"].Flag(false))
    return std::nullopt;
  const std::vector<Component> steps = root()["pre_tokenizer"].Steps("pretokenizers");
  const std::string normalizers = Normalizers();
  if (steps.empty() && normalizers == "Prepend(▁) Replace( ,▁)")
    return SpacePrefix::kAfterEachAddedToken;
  if (steps.empty() && normalizers == "Replace( ,▁)") return SpacePrefix::kNowhere;
  if (steps.size() != 1 || !normalizers.empty() || steps[0].type() != "Metaspace" ||
      steps[0]["replacement"].Text() != "▁" || steps[0]["split"].Flag(true))
    return std::nullopt;
  const PrependScheme scheme = data::tokenization::ReadPrependScheme(steps[0]);
  if (scheme == PrependScheme::kAlways) return std::nullopt;
  return scheme == PrependScheme::kFirst ? SpacePrefix::kAtStart : SpacePrefix::kNowhere;
}

}  // namespace singa::hub
