#include "data/text/tokenizer/pre_tokenizer.h"

#include <fmt/core.h>

#include <set>
#include <utility>
#include <vector>

#include "data/text/tokenizer/regex.h"
#include "data/text/tokenizer/unicode.h"

namespace singa::data::tokenization {
namespace {

/// What becomes of the delimiters at which a text is split.
enum class SplitBehavior : uint8_t {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous,
};

SplitBehavior ReadSplitBehavior(const Component& behavior) {
  const std::string name = behavior.TextOr("Isolated");
  if (name == "Removed") return SplitBehavior::kRemoved;
  if (name == "Isolated") return SplitBehavior::kIsolated;
  if (name == "MergedWithPrevious") return SplitBehavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return SplitBehavior::kMergedWithNext;
  if (name == "Contiguous") return SplitBehavior::kContiguous;
  behavior.RefuseChoice("Removed, Isolated, MergedWithPrevious, MergedWithNext and Contiguous");
}

/// The delimiters are the matches of a pattern, or with `invert` what lies between them.
class SplitStep final : public PreTokenizer {
 public:
  SplitStep(Pattern pattern, SplitBehavior behavior, bool invert)
      : pattern_(std::move(pattern)), behavior_(behavior), invert_(invert) {}

  void Split(Piece piece, const WordSink& sink) const override {
    size_t begin = 0;  // From here to `end` is the word so far.
    size_t end = 0;
    bool after_delimiter = false;
    const auto extend = [&](size_t to, bool delimiter) {
      if (!Joins(after_delimiter, delimiter))
        Emit(piece.Part(std::exchange(begin, end), end), sink);
      if (delimiter && behavior_ == SplitBehavior::kRemoved) begin = to;
      end = to;
      after_delimiter = delimiter;
    };
    for (auto match = pattern_.Next(piece.text); match; match = pattern_.Next(piece.text, match)) {
      if (match->begin > end) extend(match->begin, invert_);
      extend(match->end, !invert_);
    }
    if (end < piece.text.size()) extend(piece.text.size(), invert_);
    Emit(piece.Part(begin, end), sink);
  }

 private:
  /// Whether two neighbours belong to one word, given which of them are delimiters.
  bool Joins(bool left, bool right) const {
    if (behavior_ == SplitBehavior::kMergedWithPrevious) return !left && right;
    if (behavior_ == SplitBehavior::kMergedWithNext) return left && !right;
    return behavior_ == SplitBehavior::kContiguous && left == right;
  }

  Pattern pattern_;
  SplitBehavior behavior_;
  bool invert_;
};

/// Splits at white space, and makes a word of each punctuation mark.
class BertSplitStep final : public PreTokenizer {
 public:
  void Split(Piece piece, const WordSink& sink) const override {
    size_t begin = 0;
    for (size_t at = 0; at < piece.text.size();) {
      const auto [code, length] = FirstCharacter(piece.text.substr(at));
      if (const bool space = IsWhiteSpace(code); space || IsPunctuation(code)) {
        Emit(piece.Part(begin, at), sink);
        begin = at + length;
        if (!space) Emit(piece.Part(at, begin), sink);
      }
      at += length;
    }
    Emit(piece.Part(begin, piece.text.size()), sink);
  }
};

class PrefixSpaceStep final : public PreTokenizer {
 public:
  void Split(Piece piece, const WordSink& sink) const override {
    const std::string text = std::string(piece.text.starts_with(' ') ? "" : " ").append(piece.text);
    Emit({text, piece.starts_text}, sink);
  }
};

class ByteSpellingStep final : public PreTokenizer {
 public:
  void Split(Piece piece, const WordSink& sink) const override {
    std::string spelling;
    AppendByteSpellings(piece.text, spelling);
    Emit({spelling, piece.starts_text}, sink);
  }
};

/// Writes each space as a visible character, as SentencePiece does.
class MetaspaceStep final : public PreTokenizer {
 public:
  explicit MetaspaceStep(const Component& step)
      : replacement_(step["replacement"].Character()), scheme_(ReadPrependScheme(step)) {}

  void Split(Piece piece, const WordSink& sink) const override {
    std::string text = space_.ReplaceAll(piece.text, replacement_, SIZE_MAX);
    const bool prepend = scheme_ == PrependScheme::kAlways ||
                         (scheme_ == PrependScheme::kFirst && piece.starts_text);
    if (prepend && !text.starts_with(replacement_)) text.insert(0, replacement_);
    Emit({text, piece.starts_text}, sink);
  }

 private:
  Pattern space_ = Pattern::Literal(" ");
  std::string replacement_;
  PrependScheme scheme_;
};

/// GPT-2's words: an English clitic, a run of letters, of digits or of other signs with the space
/// before it, or white space.
constexpr std::string_view kByteLevelWords =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

void AppendPreTokenizerSteps(const Component& step,
                             std::vector<std::unique_ptr<PreTokenizer>>& steps) {
  using enum SplitBehavior;
  const auto split = [&](Pattern pattern, SplitBehavior behavior, bool invert = false) {
    steps.push_back(std::make_unique<SplitStep>(std::move(pattern), behavior, invert));
  };
  const std::string& type = step.type();
  if (type == "ByteLevel") {
    if (step["add_prefix_space"].Flag()) steps.push_back(std::make_unique<PrefixSpaceStep>());
    if (step["use_regex"].Flag(true)) split(Pattern::Regex(kByteLevelWords), kIsolated);
    steps.push_back(std::make_unique<ByteSpellingStep>());
  } else if (type == "Metaspace") {
    steps.push_back(std::make_unique<MetaspaceStep>(step));
    if (step["split"].Flag(true))
      split(Pattern::Literal(step["replacement"].Character()), kMergedWithNext);
  } else if (type == "BertPreTokenizer") {
    steps.push_back(std::make_unique<BertSplitStep>());
  } else if (type == "Split") {
    split(Pattern::Read(step["pattern"]), ReadSplitBehavior(step["behavior"]),
          step["invert"].Flag(false));
  } else if (type == "Digits") {
    split(Pattern::Regex(R"(\p{N})"), step["individual_digits"].Flag() ? kIsolated : kContiguous);
  } else if (type == "Punctuation") {
    split(Pattern::Regex(R"([\p{P}$+<=>^`|~])"), ReadSplitBehavior(step["behavior"]));
  } else if (type == "Whitespace") {
    split(Pattern::Regex(fmt::format(R"([{0}]+|[^{0}\s]+)", kWordCharacters)), kRemoved, true);
  } else if (type == "WhitespaceSplit") {
    split(Pattern::Regex(R"(\s+)"), kRemoved);
  } else {
    step["type"].RefuseChoice(
        "ByteLevel, Metaspace, BertPreTokenizer, Split, Digits, Punctuation, Whitespace, "
        "WhitespaceSplit and Sequence");
  }
}

}  // namespace

std::unique_ptr<const PreTokenizer> PreTokenizer::Read(const Component& pre_tokenizer) {
  std::vector<std::unique_ptr<PreTokenizer>> steps;
  std::set<std::string> seen;
  for (const Component& step : pre_tokenizer.Steps("pretokenizers")) {
    // Each further one could multiply the length of the text.
    const std::string& type = step.type();
    if ((type == "ByteLevel" || type == "Metaspace") && !seen.insert(type).second)
      step.Refuse(fmt::format("a second {} is not supported", type));
    AppendPreTokenizerSteps(step, steps);
  }
  if (steps.empty()) return std::make_unique<PreTokenizer>();
  for (size_t at = steps.size() - 1; at > 0; --at) steps[at - 1]->next_ = std::move(steps[at]);
  return std::move(steps.front());
}

void PreTokenizer::Emit(Piece piece, const WordSink& sink) const {
  if (piece.text.empty()) return;
  if (next_) {
    next_->Split(piece, sink);
  } else {
    sink(piece.text);
  }
}

PrependScheme ReadPrependScheme(const Component& metaspace) {
  // Older files have only this flag.
  if (!metaspace["add_prefix_space"].Flag(true)) return PrependScheme::kNever;
  const std::string name = metaspace["prepend_scheme"].TextOr("always");
  if (name == "always") return PrependScheme::kAlways;
  if (name == "first") return PrependScheme::kFirst;
  if (name == "never") return PrependScheme::kNever;
  metaspace["prepend_scheme"].RefuseChoice("always, first and never");
}

}  // namespace singa::data::tokenization
