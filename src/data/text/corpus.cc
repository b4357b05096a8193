#include "data/text/corpus.h"

#include <algorithm>

#include "core/check.h"
#include "data/text/chat/corpus_files.h"
#include "data/text/token_file.h"
#include "io/folder.h"
#include "io/memory_budget.h"
#include "io/text_file.h"
#include "ops/kernels/indexing.h"
#include "singa/job.pb.h"

namespace singa::data {
namespace {

using Unit = Vocabulary::Unit;

std::string ReadSymbols(Unit unit, const io::Path& path) {
  return unit == Unit::kBytes ? io::InputFile(path).ReadAll() : io::ReadText(path, UINT64_MAX);
}

/// A vocabulary that has a carriage return has been made of a text that kept them.
std::string ReadTextOfFile(Unit unit, const io::Path& path, const std::string& encoding,
                           const Vocabulary* vocabulary) {
  const io::InputFile file(path);
  if (unit == Unit::kBytes && encoding.empty()) return file.ReadAll();
  std::string text = io::ReadEncodedText(file, encoding);
  const bool knows_returns =
      vocabulary != nullptr && vocabulary->symbols().find('\r') != std::string::npos;
  if (unit != Unit::kBytes && !knows_returns) std::erase(text, '\r');
  return text;
}

/// The files of a folder follow each other, each from a new line.
std::string ReadCorpusText(Unit unit, const io::Path& path, const std::string& encoding,
                           const Vocabulary* vocabulary) {
  if (!io::IsFolder(path)) return ReadTextOfFile(unit, path, encoding, vocabulary);
  const std::vector<io::Path> files = CorpusFilesIn(path);
  RequireOneSplit(path, files);
  Require(!files.empty(), "{}: the folder has no texts", path.string());
  std::string text;
  for (const io::Path& file : files) {
    if (!text.empty() && !text.ends_with('\n')) text += '\n';
    io::RequireMemory(path.string(), text.size());
    text += ReadTextOfFile(unit, file, encoding, vocabulary);
  }
  return text;
}

constexpr const char* kBytePairFiles =
    "kBytePairs needs both vocab_path and merges_path, which name a vocab.json and a merges.txt";

std::shared_ptr<const Vocabulary> ReadBytePairs(const TextProto& conf) {
  using Text = BytePairFiles::Text;
  const auto read = [](std::string_view field, const std::string& path) {
    return WithinField(field, "",
                       [&] { return Text{io::ReadText(path, uint64_t{1} << 28), path}; });
  };
  Text tokens = conf.has_vocab() ? Text{conf.vocab(), "the vocabulary"}
                                 : read("text_conf.vocab_path", conf.vocab_path());
  Text merges = conf.has_merges() ? Text{conf.merges(), "the merges"}
                                  : read("text_conf.merges_path", conf.merges_path());
  return WithinField("text_conf", "", [&] {
    return std::make_shared<Vocabulary>(BytePairFiles{std::move(tokens), std::move(merges)});
  });
}

class WindowDataset final : public Dataset {
 public:
  WindowDataset(std::shared_ptr<const Corpus> corpus, const Windows& windows)
      : corpus_(std::move(corpus)), windows_(windows) {
    const auto [length, begin, end, training, streams] = windows;
    const int64_t targets = end - begin - 1;
    const int64_t least = training ? length * std::max<int64_t>(streams, 1) : 1;
    Require(targets >= least, "{}: {} has {} tokens, and needs at least {}", corpus_->source,
            training ? "the text to train on" : "the text to evaluate", end - begin, least + 1);
    info_ = {.source = corpus_->source,
             .shape = {length},
             .dtype = DType::kFloat32,
             .labels = {.shape = {length}, .source = corpus_->source},
             .tokens = corpus_->vocabulary->size()};
    if (!training) {
      info_.size = (targets + length - 1) / length;
    } else if (streams > 0) {
      info_.size = targets / least * streams;
    } else {
      info_.size = std::max<int64_t>(1, (targets - length + 1) / length);
      info_.variants = targets - info_.size * length + 1;
    }
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    Fill(StartOf(index), 0,
         {reinterpret_cast<float*>(sample.data()), sample.size() / sizeof(float)});
  }
  void ReadLabels(int64_t index, std::span<float> labels) const override {
    Fill(StartOf(index) + 1, -1, labels);
  }
  uint64_t Digest() const override {
    return HashOf(std::as_bytes(
        std::span(corpus_->tokens).subspan(windows_.begin, windows_.end - windows_.begin)));
  }

 private:
  int64_t StartOf(int64_t index) const {
    const int64_t streams = std::max<int64_t>(windows_.streams, 1);
    const int64_t place = index % info_.size;
    const int64_t window = place % streams * (info_.size / streams) + place / streams;
    return windows_.begin + index / info_.size + window * windows_.length;
  }

  void Fill(int64_t first, float padding, std::span<float> values) const {
    for (float& value : values)
      value = first < windows_.end ? static_cast<float>(corpus_->tokens[first++]) : padding;
  }

  std::shared_ptr<const Corpus> corpus_;
  Windows windows_;
};

}  // namespace

Unit UnitOf(const TextProto& conf) {
  if (conf.unit() == TextProto::kCharacters) return Unit::kCharacters;
  if (conf.unit() == TextProto::kBytePairs) return Unit::kBytePairs;
  return conf.unit() == TextProto::kBytes ? Unit::kBytes : Unit::kIds;
}

std::shared_ptr<const Vocabulary> WrittenVocabulary(const TextProto& conf) {
  const Unit unit = UnitOf(conf);
  const bool symbols = conf.has_vocab() || conf.has_vocab_path();
  RequireField(unit == Unit::kIds ? !symbols : !conf.has_vocab_size(), "text_conf",
               "vocab_size is for token ids, and vocab and vocab_path are for text; the unit is {}",
               TextProto::Unit_Name(conf.unit()));
  const bool merges = conf.has_merges() || conf.has_merges_path();
  RequireField(!merges || unit == Unit::kBytePairs, "text_conf",
               "merges and merges_path are for unit: kBytePairs; the unit is {}",
               TextProto::Unit_Name(conf.unit()));
  RequireField(unit != Unit::kBytePairs || symbols == merges, "text_conf", "{}", kBytePairFiles);
  if (merges) return ReadBytePairs(conf);
  if (conf.has_vocab_size()) return std::make_shared<Vocabulary>(conf.vocab_size());
  if (!symbols) return nullptr;
  return WithinField(conf.has_vocab() ? "text_conf.vocab" : "text_conf.vocab_path", "", [&] {
    return std::make_shared<Vocabulary>(
        unit, conf.has_vocab() ? conf.vocab() : ReadSymbols(unit, conf.vocab_path()));
  });
}

void WriteVocabulary(const Vocabulary& vocabulary, TextProto& conf) {
  conf.clear_vocab_path();
  conf.clear_merges_path();
  if (const BytePairFiles* files = vocabulary.byte_pair_files()) {
    conf.set_vocab(files->vocab.content);
    conf.set_merges(files->merges.content);
  } else if (vocabulary.unit() == Unit::kIds) {
    conf.set_vocab_size(static_cast<int32_t>(vocabulary.size()));
  } else {
    conf.set_vocab(vocabulary.symbols());
  }
}

std::shared_ptr<const Corpus> ReadCorpus(const io::Path& path, const TextProto& conf,
                                         std::shared_ptr<const Vocabulary> vocabulary,
                                         const std::string& encoding) {
  Corpus corpus{path.string(), std::move(vocabulary)};
  const Unit unit = UnitOf(conf);
  RequireField(unit != Unit::kBytePairs || corpus.vocabulary, "text_conf",
               "{}, or --weights with a model that has them", kBytePairFiles);
  const int64_t most = corpus.vocabulary ? corpus.vocabulary->size() : ops::kMaxPositions;
  if (conf.unit() == TextProto::kUInt16 || conf.unit() == TextProto::kInt32) {
    RequireField(encoding.empty(), "store_conf.encoding", "a file of binary ids has no encoding");
    corpus.tokens = ReadTokenFile(path, conf.unit() == TextProto::kUInt16 ? 2 : 4, most);
  } else if (const std::string text = ReadCorpusText(unit, path, encoding, corpus.vocabulary.get());
             unit == Unit::kIds) {
    corpus.tokens = Vocabulary(most).Encode(text, corpus.source);
  } else if (!text.empty()) {
    if (!corpus.vocabulary) {
      corpus.vocabulary = std::make_shared<Vocabulary>(
          unit == Unit::kBytes ? Vocabulary::OfAllBytes()
                               : Vocabulary::OfText(text, corpus.source));
    }
    corpus.tokens = corpus.vocabulary->Encode(text, corpus.source);
  }
  Require(!corpus.tokens.empty(), "{}: the file is empty", corpus.source);
  if (!corpus.vocabulary)
    corpus.vocabulary = std::make_shared<Vocabulary>(std::ranges::max(corpus.tokens) + 1);
  return std::make_shared<Corpus>(std::move(corpus));
}

std::shared_ptr<Dataset> CutWindows(std::shared_ptr<const Corpus> corpus, const Windows& windows) {
  return std::make_shared<WindowDataset>(std::move(corpus), windows);
}

}  // namespace singa::data
