#include "data/text/tokenizer/tokenizer_file.h"

#include <algorithm>

#include "core/check.h"
#include "data/text/vocabulary.h"

namespace singa::data::tokenization {
namespace {

class TokenizerFileReader final : public nlohmann::json::json_sax_t {
 public:
  TokenizerFileReader(std::string_view text, std::string_view source, TokenizerFile& file)
      : text_(text), source_(source), file_(file) {}

  bool null() override { return Store(nullptr); }
  bool boolean(bool value) override { return Store(value); }
  bool number_integer(int64_t value) override { return Store(value); }
  bool number_float(double value, const std::string&) override { return Store(value); }
  bool binary(binary_t&) override { return false; }  // JSON has none.

  bool number_unsigned(uint64_t value) override {
    if (within_ != Within::kVocab) return Store(value);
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
    const bool merges = IsModelField("merges");
    Open(nlohmann::json::array());
    if (merges) within_ = Within::kMerges;
    return true;
  }

  bool end_object() override { return Close(); }

  bool end_array() override {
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
  enum class Within : uint8_t { kTree, kVocab, kMerges, kPair };

  bool IsModelField(std::string_view name) const {
    return in_model_ && open_.size() == 2 && open_.back()->is_object() && key_ == name;
  }

  [[noreturn]] void RefuseMerge() const {
    Fail(R"({}: model.merges[{}]: a merge is two tokens, as "a b" or ["a", "b"])", source_,
         file_.merges.lengths.size());
  }

  /// Where the next value of the tree belongs.
  nlohmann::json& NextValue() {
    Require(within_ != Within::kVocab, "{}: model.vocab: the id of \"{}\" must be a whole number",
            source_, key_);
    if (within_ != Within::kTree) RefuseMerge();
    if (open_.empty()) return file_.root;
    return open_.back()->is_object() ? (*open_.back())[key_] : open_.back()->emplace_back();
  }

  bool Store(nlohmann::json value) {
    NextValue() = std::move(value);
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
