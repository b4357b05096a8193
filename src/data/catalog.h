#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/text/corpus.h"
#include "io/formats/safetensors.h"
#include "io/row_writer.h"

namespace singa {

class LayerProto;

/// Opens the files that input layers name, each once, for all the nets that share it. Any thread
/// may call it. A failure is a FieldError within the layer.
class DataCatalog {
 public:
  /// It decides which part of the data is read, and whether that is augmented.
  enum class Purpose : uint8_t { kTraining, kValidation, kWhole };

  /// With `overcommit`, it also reads data that is too large for the machine's memory.
  explicit DataCatalog(bool overcommit = false) : overcommit_(overcommit) {}

  /// Has a long check end once the flag is set, as data::ScopedStop describes. Call it before Open.
  void StopOn(const std::atomic<bool>* flag) { stop_ = flag; }

  std::shared_ptr<const data::Dataset> Open(const LayerProto& input,
                                            Purpose purpose = Purpose::kWhole, uint64_t seed = 0);
  /// What has been opened or provided for this input, or null, as for any text.
  std::shared_ptr<const data::Dataset> Find(const LayerProto& input) const;

  /// The input with what it leaves to the training data filled in, as far as that has been opened:
  /// the shape and the pixel format of images, the names of classes, the columns of a table, the
  /// fields and the validation split. It also has what it inherits.
  LayerProto Fitted(const LayerProto& input) const;
  /// Has the inputs of that one's name take from it what they leave open, such as the scaling.
  void InheritFit(const LayerProto& input);

  /// Makes Open give this for that input, whatever its type.
  void Provide(const LayerProto& input, std::shared_ptr<const data::Dataset> dataset);

  /// That of a kTextInput: as written, or else that of its namesake, or else the first. Null if
  /// there is none yet.
  std::shared_ptr<const data::Vocabulary> VocabularyOf(const LayerProto& input) const;
  /// Has the inputs of that one's name take its written vocabulary, unless they write their own.
  void InheritVocabulary(const LayerProto& input);

  /// Gives the inputs of the unit kTokenizer a model's tokenizer.json, unless they name their own.
  void ProvideTokenizer(io::LazyBytes json);

  /// Empties the file on the first call for it.
  io::RowWriter& Writer(const io::Path& path, io::RowWriter::Format format);
  /// These call RowWriter::Mark and RowWriter::Rewind for each of those files.
  void MarkOutputs();
  void RewindOutputs();

  /// The values of a mean_file or std_file.
  std::vector<float> Statistic(const std::string& path);
  /// Makes Statistic(path) give `values` without reading the file.
  void ProvideStatistic(const std::string& path, std::vector<float> values);
  /// The values that parameters will be loaded with, by their names in the net. The first net keeps
  /// those that never change as they are stored, and maps them if it can.
  io::TensorFile Weights() const;
  void ProvideWeights(io::TensorFile weights);

  /// Another catalog with the same statistics and tokenizer, which has opened no data yet.
  std::shared_ptr<DataCatalog> WithStatisticsOnly() const;

 private:
  using Vocabularies = std::vector<std::pair<std::string, std::shared_ptr<const data::Vocabulary>>>;

  std::shared_ptr<const data::Vocabulary> FindVocabulary(const LayerProto& input,
                                                         bool any_name) const;
  std::shared_ptr<const data::Vocabulary> FindTokenizer(const TextProto& conf) const;
  std::shared_ptr<data::Dataset> OpenTokenized(LayerProto& input) const;
  LayerProto WithFit(LayerProto input) const;
  /// Keeps what a training input has been completed with.
  void Remember(LayerProto fit);
  std::shared_ptr<const data::Dataset> OpenWhole(const LayerProto& input, LayerProto& fit);
  std::shared_ptr<const data::Dataset> OpenText(const LayerProto& input, Purpose purpose);

  const bool overcommit_;
  const std::atomic<bool>* stop_ = nullptr;
  mutable std::mutex mutex_;  // Guards what follows.
  std::map<std::string, std::shared_ptr<const data::Dataset>> datasets_, provided_, parts_;
  // Training inputs, one of each name, as their data or an earlier model has completed them.
  std::vector<std::shared_ptr<const LayerProto>> fits_;
  std::map<std::string, std::vector<float>> statistics_;
  std::map<std::string, std::shared_ptr<const data::Corpus>> corpora_;
  Vocabularies vocabularies_;  // By their layers' names.
  mutable std::map<std::string, std::shared_ptr<const data::Vocabulary>> written_vocabularies_;
  io::LazyBytes stored_tokenizer_;
  mutable std::shared_ptr<const data::Vocabulary> tokenizer_;
  mutable std::string tokenizer_path_;  // Empty unless the job has named it.
  std::map<io::Path, io::RowWriter> writers_;
  io::TensorFile weights_;
};

}  // namespace singa
