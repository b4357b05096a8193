#include "data/text/tokenizer/tokenizer_file.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/check.h"
#include "data/text/vocabulary.h"

namespace singa::data::tokenization {
namespace {

/// Reads a JSON number as the tokenizers library does: it rounds the digits to a double, and then
/// scales that by a power of ten. The result may be a bit off the nearest double, and that bit
/// decides between two splits of a word that have the same tokens in another order.
double ScoreOf(const std::string& number) {
  const size_t end = std::min(number.find_first_of("eE"), number.size());
  double exponent = end < number.size() ? std::strtod(&number[end + 1], nullptr) : 0;
  const bool negative = number.starts_with('-');
  uint64_t digits = 0;
  bool fraction = false;
  bool full = false;
  for (size_t at = negative ? 1 : 0; at < end; ++at) {
    if (number[at] < '0' || number[at] > '9') {  // The parser spells the point as the locale does.
      fraction = true;
      continue;
    }
    const uint64_t digit = number[at] - '0';
    full = full || digits > (UINT64_MAX - digit) / 10;
    if (!full) digits = digits * 10 + digit;
    exponent += (full ? 1 : 0) - (fraction ? 1 : 0);
  }
  if (digits == 0) return 0;
  const double value = static_cast<double>(digits) * (negative ? -1 : 1);
  return exponent < 0 ? value / std::pow(10.0, -exponent) : value * std::pow(10.0, exponent);
}

class TokenizerFileReader final : public nlohmann::json::json_sax_t {
 public:
  TokenizerFileReader(std::string_view text, std::string_view source, TokenizerFile& file)
      : text_(text), source_(source), file_(file) {}

  bool null() override { return Store(nullptr); }
  bool boolean(bool value) override { return Store(value); }
  bool number_integer(int64_t value) override { return StoreNumber(value); }
  bool number_float(double value, const std::string& number) override {
    return StoreNumber(within_ == Within::kScore ? ScoreOf(number) : value);
  }
  bool binary(binary_t&) override { return false; }  // JSON has none.

  bool number_unsigned(uint64_t value) override {
    if (within_ != Within::kVocab) return StoreNumber(value);
    // Ids may have gaps, but not such that a small file takes much memory.
    const uint64_t end = std::clamp<uint64_t>(text_.size(), 1 << 18, 1 << 24);
    Require(value < end, "{}: model.vocab: \"{}\" has the id {}, which is far too large", source_,
            key_, value);
    Require(file_.tokens.Add(key_, static_cast<int32_t>(value)),
            "{}: model.vocab: the token \"{}\" or its id {} is there twice", source_, key_, value);
    return true;
  }

  bool string(std::string& value) override {
    if (within_ == Within::kPair) {
      pair_.push_back(value.size());
      file_.merges.spellings += value;
    } else if (within_ == Within::kScoredToken) {
      Require(file_.tokens.Add(value, static_cast<int32_t>(file_.scores.size())),
              "{}: model.vocab[{}]: the token \"{}\" is there twice", source_, file_.scores.size(),
              value);
      within_ = Within::kScore;
    } else if (within_ != Within::kMerges) {
      Store(value);
    } else if (!value.starts_with("#version")) {
      const size_t gap = value.find(' ');
      if (gap == std::string::npos || gap != value.rfind(' ')) RefuseMerge();
      file_.merges.spellings.append(value, 0, gap).append(value, gap + 1);
      file_.merges.lengths.push_back({gap, value.size() - gap - 1});
    }
    return true;
  }

  bool key(std::string& name) override {
    key_ = name;
    if (open_.size() == 1) in_model_ = name == "model";
    return true;
  }

  bool start_object(size_t) override {
    const bool vocab = IsModelField("vocab");
    Open(nlohmann::json::object());
    if (vocab) within_ = Within::kVocab;
    return true;
  }

  bool start_array(size_t) override {
    if (within_ == Within::kMerges) {
      within_ = Within::kPair;
      pair_.clear();
      return true;
    }
    if (within_ == Within::kScoredTokens) {
      within_ = Within::kScoredToken;
      return true;
    }
    const bool merges = IsModelField("merges");
    const bool vocab = IsModelField("vocab");
    Open(nlohmann::json::array());
    if (merges) within_ = Within::kMerges;
    if (vocab) within_ = Within::kScoredTokens;
    return true;
  }

  bool end_object() override { return Close(); }

  bool end_array() override {
    if (within_ == Within::kScoredToken || within_ == Within::kScore) RefuseScoredToken();
    if (within_ == Within::kAfterScore) {
      within_ = Within::kScoredTokens;
      return true;
    }
    if (within_ != Within::kPair) return Close();
    if (pair_.size() != 2) RefuseMerge();
    file_.merges.lengths.push_back({pair_[0], pair_[1]});
    within_ = Within::kMerges;
    return true;
  }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    Fail("{}: this is not JSON, or is cut off",
         PlaceInText(source_, text_, std::max<size_t>(position, 1) - 1));
  }

 private:
  enum class Within : uint8_t {
    kTree,
    kVocab,
    kMerges,
    kPair,
    kScoredTokens,  // In a vocab that is a list. The next three are the places in its items.
    kScoredToken,
    kScore,
    kAfterScore,
  };

  bool IsModelField(std::string_view name) const {
    return in_model_ && open_.size() == 2 && open_.back()->is_object() && key_ == name;
  }

  [[noreturn]] void RefuseMerge() const {
    Fail(R"({}: model.merges[{}]: a merge is two tokens, as "a b" or ["a", "b"])", source_,
         file_.merges.lengths.size());
  }

  [[noreturn]] void RefuseScoredToken() const {
    Fail(R"({}: model.vocab[{}]: it must be a token and its score, as ["a", -1.5])", source_,
         file_.scores.size() - (within_ == Within::kAfterScore ? 1 : 0));
  }

  /// Where the next value of the tree belongs.
  nlohmann::json& NextValue() {
    Require(within_ != Within::kVocab, "{}: model.vocab: the id of \"{}\" must be a whole number",
            source_, key_);
    if (within_ == Within::kMerges || within_ == Within::kPair) RefuseMerge();
    if (within_ != Within::kTree) RefuseScoredToken();
    if (open_.empty()) return file_.root;
    return open_.back()->is_object() ? (*open_.back())[key_] : open_.back()->emplace_back();
  }

  bool Store(nlohmann::json value) {
    NextValue() = std::move(value);
    return true;
  }

  bool StoreNumber(auto value) {
    if (within_ != Within::kScore) return Store(value);
    file_.scores.push_back(static_cast<double>(value));
    within_ = Within::kAfterScore;
    return true;
  }

  void Open(nlohmann::json container) {
    constexpr size_t kDeepest = 64;
    Require(open_.size() < kDeepest, "{}: it is nested more than {} deep", source_, kDeepest);
    open_.push_back(&(NextValue() = std::move(container)));
  }

  bool Close() {
    open_.pop_back();
    within_ = Within::kTree;
    return true;
  }

  std::string_view text_, source_;
  TokenizerFile& file_;
  std::vector<nlohmann::json*> open_;  // The objects and arrays that have not ended yet.
  std::string key_;
  bool in_model_ = false;
  Within within_ = Within::kTree;
  std::vector<size_t> pair_;  // The lengths of the tokens of a merge so far.
};

}  // namespace

TokenizerFile::TokenizerFile(std::string_view json, std::string_view source) {
  TokenizerFileReader reader(json, source, *this);
  nlohmann::json::sax_parse(json, &reader);
  Require(root.is_object() && root.contains("model"),
          "{}: this is no tokenizer.json, which is a JSON object with a \"model\"", source);
}

}  // namespace singa::data::tokenization
