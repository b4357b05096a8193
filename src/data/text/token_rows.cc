#include "data/text/token_rows.h"

#include <algorithm>

#include "core/check.h"
#include "core/system/parallel.h"
#include "core/system/resource_limits.h"
#include "io/spool.h"

namespace singa::data {
namespace {

/// A stored token is its id, with this bit if the model is trained to predict it.
constexpr uint32_t kTrainedBit = uint32_t{1} << 31;

struct StoredRow {
  uint32_t block, first;
  uint32_t count;  ///< One more than its positions, as the last token is only a label.
};

struct RowStore {
  std::vector<io::LazyBytes> blocks;
  std::vector<StoredRow> rows;
  std::vector<uint64_t> hashes;
};

class TokenRows final : public Dataset {
 public:
  TokenRows(Info info, RowStore store) : store_(std::move(store)) { info_ = std::move(info); }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    Fill(index, 0, {reinterpret_cast<float*>(sample.data()), sample.size() / sizeof(float)});
  }
  void ReadLabels(int64_t index, std::span<float> labels) const override { Fill(index, 1, labels); }

 private:
  std::vector<uint64_t> HashContents() const override { return store_.hashes; }

  /// With a `shift` of 1, these are the labels.
  void Fill(int64_t index, uint32_t shift, std::span<float> values) const {
    const StoredRow& row = store_.rows[index];
    const std::span<float> real = values.first(row.count - 1);
    store_.blocks[row.block].Read(uint64_t{row.first + shift} * sizeof(uint32_t),
                                  std::as_writable_bytes(real));
    for (float& value : real) {
      const auto token = std::bit_cast<uint32_t>(value);
      const bool counts = shift == 0 || (token & kTrainedBit) != 0;
      value = counts ? static_cast<float>(token & ~kTrainedBit) : Labels::kPadding;
    }
    std::ranges::fill(values.subspan(real.size()), shift == 0 ? 0 : Labels::kPadding);
  }

  RowStore store_;
};

class RowCollector {
 public:
  RowCollector(const TextEncoder& encoder, int64_t length) : encoder_(encoder), length_(length) {}

  void Add(TextRow&& row) {
    constexpr size_t kBytesAtOnce = size_t{1} << 20;
    waiting_bytes_ += row.text.size() + sizeof(row);
    for (const Message& message : row.chat.messages) waiting_bytes_ += message.content.size();
    waiting_.push_back(std::move(row));
    if (waiting_bytes_ >= kBytesAtOnce) EncodeWaiting();
  }

  std::shared_ptr<Dataset> Finish(const std::string& source) && {
    EncodeWaiting();
    EndDocument();
    SealBlock();
    Dataset::Info info{.source = source,
                       .size = std::ssize(store_.rows),
                       .shape = {},
                       .dtype = DType::kFloat32,
                       .labels = {},
                       .tokens = encoder_.tokenizer().size()};
    if (too_long_ > 0) {
      const std::string notice = fmt::format(
          "{}: {} of its {} chats {} left out for having more than {} tokens, first at {}; the "
          "longest has {}, and text_conf.length sets the limit, up to the model's context",
          source, too_long_, chats_, too_long_ == 1 ? "is" : "are", length_, first_too_long_,
          longest_left_out_);
      Require(info.size > 0, "{}", notice);
      info.notices.push_back(notice);
    }
    Require(info.size > 0, "{}: it has no text to learn from", source);
    info.rows = LengthsOfRows();
    info.shape = {longest_};
    info.labels = {.values = {}, .shape = info.shape, .source = source};
    info.remarks.push_back(fmt::format(
        "{} chats and {} documents, in {} rows of up to {} tokens; {} of their {} tokens are "
        "trained on",
        chats_ - too_long_, documents_, info.size, longest_, trained_, tokens_));
    return std::make_shared<TokenRows>(std::move(info), std::move(store_));
  }

 private:
  void EncodeWaiting() {
    std::vector<std::vector<LabelledTokens>> encoded(waiting_.size());
    ParallelFor(std::ssize(waiting_), AvailableCores(), [&](int64_t i) {
      const TextRow& row = waiting_[i];
      encoded[i] = row.chat.messages.empty()
                       ? std::vector<LabelledTokens>{{encoder_.EncodePrompt(row), {}}}
                       : encoder_.EncodeChat(row);
    });
    for (size_t i = 0; i < waiting_.size(); ++i) {
      if (!waiting_[i].continues) EndDocument();
      if (!waiting_[i].chat.messages.empty()) {
        AddChat(waiting_[i], encoded[i]);
        continue;
      }
      documents_ += waiting_[i].continues ? 0 : 1;
      ExtendDocument(encoded[i].front().ids);
    }
    waiting_.clear();
    waiting_bytes_ = 0;
  }

  void AddChat(const TextRow& row, std::span<const LabelledTokens> sequences) {
    ++chats_;
    const int64_t most = PositionsOf(sequences);
    if (most > length_) {
      if (too_long_++ == 0) first_too_long_ = row.place;
      longest_left_out_ = std::max(longest_left_out_, most);
      return;
    }
    Require(!sequences.empty(), "{}: the chat template leaves out its answers", row.place);
    for (const LabelledTokens& each : sequences) {
      Require(each.ids.size() > 1 && each.trained.back(),
              "{}: no token of its answer follows another, so there is nothing to train on",
              row.place);
      std::vector<uint32_t> stored(each.ids.begin(), each.ids.end());
      for (size_t i = 1; i < stored.size(); ++i) stored[i] |= each.trained[i] ? kTrainedBit : 0;
      AddRow(stored, HashOfQuestions(row.chat));
    }
  }

  /// A row's last label is the first token of the next row.
  void ExtendDocument(std::span<const int32_t> ids) {
    for (const int32_t id : ids) {
      document_.push_back(static_cast<uint32_t>(id) | kTrainedBit);
      if (std::ssize(document_) <= length_) continue;
      AddRow(document_, HashOf(std::as_bytes(std::span(document_))));
      document_.erase(document_.begin(), document_.end() - 1);
    }
  }

  void EndDocument() {
    if (document_.empty()) return;
    const std::vector<int32_t> end = encoder_.EndOfDocument();
    if (!end.empty() && static_cast<int32_t>(document_.back() & ~kTrainedBit) != end.back())
      ExtendDocument(end);
    if (document_.size() > 1) AddRow(document_, HashOf(std::as_bytes(std::span(document_))));
    document_.clear();
  }

  void AddRow(std::span<const uint32_t> tokens, uint64_t hash) {
    constexpr size_t kBlockTokens = size_t{1} << 18;
    const auto is_trained = [](uint32_t token) { return (token & kTrainedBit) != 0; };
    const std::span<const uint32_t> labels = tokens.subspan(1);
    const std::span<const uint32_t> prompt =
        tokens.first(std::ranges::find_if(labels, is_trained) - labels.begin());
    if (store_.rows.empty()) common_start_.assign(prompt.begin(), prompt.end());
    common_start_.erase(std::ranges::mismatch(common_start_, prompt).in1, common_start_.end());
    longest_ = std::max(longest_, std::ssize(labels));
    tokens_ += std::ssize(labels);
    trained_ += std::ranges::count_if(labels, is_trained);

    store_.rows.push_back({static_cast<uint32_t>(store_.blocks.size()),
                           static_cast<uint32_t>(block_.size()),
                           static_cast<uint32_t>(tokens.size())});
    store_.hashes.push_back(hash);
    block_.insert(block_.end(), tokens.begin(), tokens.end());
    if (block_.size() >= kBlockTokens) SealBlock();
  }

  void SealBlock() {
    const std::string_view bytes(reinterpret_cast<const char*>(block_.data()),
                                 block_.size() * sizeof(uint32_t));
    store_.blocks.push_back(spool_.Keep(bytes.size(), [&](const auto& keep) { keep(bytes); }));
    block_.clear();
  }

  RowLengths LengthsOfRows() const {
    constexpr size_t kMostKept = 4096;
    std::vector<StoredRow> longest(std::min(store_.rows.size(), kMostKept));
    std::ranges::partial_sort_copy(store_.rows, longest, std::greater(), &StoredRow::count,
                                   &StoredRow::count);
    RowLengths lengths{{}, std::ssize(common_start_)};
    for (const StoredRow& row : longest) lengths.longest.push_back(row.count - 1);
    return lengths;
  }

  const TextEncoder& encoder_;
  const int64_t length_;
  std::vector<TextRow> waiting_;
  size_t waiting_bytes_ = 0;
  std::vector<uint32_t> document_;  // What is left of the last one.
  std::vector<uint32_t> block_, common_start_;
  io::Spool spool_{{}};
  RowStore store_;
  int64_t chats_ = 0, documents_ = 0, tokens_ = 0, trained_ = 0, longest_ = 0;
  int64_t too_long_ = 0, longest_left_out_ = 0;
  std::string first_too_long_;
};

}  // namespace

uint64_t HashOfQuestions(const Chat& chat) {
  uint64_t hash = 0;
  const std::vector<size_t> answers = AnswersOf(chat);
  for (const Message& message :
       std::span(chat.messages).first(answers.empty() ? 0 : answers.front()))
    hash = HashOf(std::as_bytes(std::span(message.content)), hash);
  return hash;
}

int64_t PositionsOf(std::span<const LabelledTokens> sequences) {
  int64_t most = 0;
  for (const LabelledTokens& each : sequences) most = std::max(most, std::ssize(each.ids) - 1);
  return most;
}

std::shared_ptr<Dataset> OpenTokenRows(const io::Path& path, const std::string& encoding,
                                       const TextEncoder& encoder, int64_t length) {
  RowCollector collector(encoder, length);
  ForEachTextRow(path, encoding, [&](TextRow&& row) { collector.Add(std::move(row)); });
  return std::move(collector).Finish(path.string());
}

}  // namespace singa::data
