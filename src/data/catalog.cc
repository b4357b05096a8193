#include "data/catalog.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/statistic.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

void RequireFile(std::string_view field, const io::Path& path) {
  RequireField(!path.empty(), field, "{} is missing; it names the file to read", field);
  RequireField(io::Exists(path), field, "there is no file \"{}\"{}", path.string(),
               path.is_relative() ? " in the working directory or beside the job" : "");
}

/// The labels of "x-images-idx3-ubyte" are by custom in "x-labels-idx1-ubyte".
io::Path FindLabelFile(const io::Path& samples) {
  const auto replaced = [](std::string name, std::string_view from, std::string_view to) {
    const size_t at = name.rfind(from);
    return at == std::string::npos ? name : name.replace(at, from.size(), to);
  };
  const std::string name = replaced(samples.filename().string(), "images", "labels");
  if (name == samples.filename()) return {};
  for (const std::string& candidate : {replaced(name, "idx3", "idx1"), name}) {
    if (io::Exists(samples.parent_path() / candidate)) return samples.parent_path() / candidate;
  }
  return {};
}

std::shared_ptr<data::Dataset> OpenIdx(const StoreProto& store) {
  RequireField(store.has_label() || !store.has_label_path(), "store_conf.label_path",
               "label_path contradicts has_label: false; remove one of them");
  if (store.has_label_path()) RequireFile("store_conf.label_path", store.label_path());
  io::Path labels = store.label_path();
  if (labels.empty() && store.has_label()) labels = FindLabelFile(store.path());
  return data::OpenIdx(store.path(), labels);
}

data::RecordFormat FormatOf(const StoreProto& store) {
  if (store.backend() == "shard") return data::RecordFormat::kShard;
  if (store.backend() == "lmdb") return data::RecordFormat::kLmdb;
  RequireField(store.backend() == "kvfile", "store_conf.backend",
               "records cannot be read from the backend \"{}\"; use \"kvfile\", \"shard\", "
               "\"lmdb\", \"cifar10\" or \"cifar100\"",
               store.backend());
  return data::RecordFormat::kKvFile;
}

std::shared_ptr<data::Dataset> OpenDataset(const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  RequireField(
      input.type() != kUserInput, "",
      "it has no data; name a registered DataSource in its user_type, or feed it from a program");
  if (input.type() == kRandomInput) {
    return data::MakeRandomDataset(input.random_conf(), SampleShape(input, nullptr),
                                   store.has_label());
  }
  RequireFile("store_conf.path", store.path());
  if (input.type() == kIdxInput) return OpenIdx(store);
  if (input.type() == kArrayInput) {
    if (store.has_label_path()) RequireFile("store_conf.label_path", store.label_path());
    return data::OpenArrays({store.path(), store.label_path(), input.array_conf().samples(),
                             input.array_conf().labels(), store.has_label()});
  }
  if (input.type() == kRecordInput &&
      (store.backend() == "cifar10" || store.backend() == "cifar100"))
    return data::OpenCifar(store.path(), store.backend() == "cifar100");
  if (input.type() == kRecordInput)
    return data::OpenRecords(store.path(), FormatOf(store), store.has_label());
  const std::string backend = store.has_backend() ? store.backend() : "textfile";
  RequireField(backend == "textfile" || backend == "kvfile", "store_conf.backend",
               "CSV cannot be read from the backend \"{}\"; use \"textfile\" or \"kvfile\"",
               backend);
  return data::OpenCsv(store.path(), {store.separator(), store.has_label(), backend == "kvfile"});
}

/// Without the axes of size 1.
Shape Squeezed(const Shape& shape) {
  Shape squeezed;
  for (const int64_t size : shape) {
    if (size != 1) squeezed.push_back(size);
  }
  return squeezed;
}

std::string KeyOf(const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}", static_cast<int>(input.type()), store.path(),
                     store.label_path(), store.has_label(),
                     store.has_backend() ? store.backend() : "", store.separator(),
                     input.type() == kRandomInput
                         ? input.random_conf().SerializeAsString() + store.SerializeAsString()
                         : input.array_conf().SerializeAsString());
}

/// Tells the inputs of one job apart.
std::string IdentityOf(const LayerProto& input) {
  return fmt::format("{}@{}-{}", input.name(), fmt::join(input.include(), ","),
                     fmt::join(input.exclude(), ","));
}

}  // namespace

std::shared_ptr<const data::Dataset> DataCatalog::Open(const LayerProto& input, Purpose purpose) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = provided_.find(IdentityOf(input)); found != provided_.end())
    return found->second;
  if (input.type() == kTextInput) return OpenText(input, purpose);
  auto& dataset = datasets_[KeyOf(input)];
  if (dataset == nullptr) dataset = OpenDataset(input);
  return dataset;
}

std::shared_ptr<const data::Dataset> DataCatalog::OpenText(const LayerProto& input,
                                                           Purpose purpose) {
  const TextProto& conf = input.text_conf();
  const StoreProto& store = input.store_conf();
  const bool training = purpose == Purpose::kTraining;
  auto& corpus =
      corpora_[fmt::format("{}\n{}\n{}", input.name(), store.path(), conf.SerializeAsString())];
  if (corpus == nullptr) {
    RequireFile("store_conf.path", store.path());
    corpus = data::ReadCorpus(store.path(), conf, FindVocabulary(input, !training));
    vocabularies_.emplace_back(input.name(), corpus->vocabulary);
  }
  const int64_t size = std::ssize(corpus->tokens);
  const int64_t split =
      size - std::llround(store.validation_fraction() * static_cast<double>(size));
  const bool held_out = purpose == Purpose::kValidation && store.validation_fraction() > 0;
  return data::CutWindows(corpus,
                          {.length = conf.length(),
                           .begin = held_out ? split : 0,
                           .end = training ? split : size,
                           .training = training,
                           .streams = training && conf.contiguous() ? store.batchsize(0) : 0});
}

std::shared_ptr<const data::Vocabulary> DataCatalog::FindVocabulary(const LayerProto& input,
                                                                    bool any_name) const {
  std::shared_ptr<const data::Vocabulary> found = data::WrittenVocabulary(input.text_conf());
  for (const bool other_name : {false, any_name}) {
    for (const auto& [name, known] : vocabularies_) {
      if (!found && (other_name || name == input.name()) &&
          known->unit() == data::UnitOf(input.text_conf()))
        found = known;
    }
  }
  return found;
}

std::shared_ptr<const data::Vocabulary> DataCatalog::VocabularyOf(const LayerProto& input) const {
  const std::scoped_lock lock(mutex_);
  return FindVocabulary(input, true);
}

void DataCatalog::InheritVocabulary(const LayerProto& input) {
  const std::scoped_lock lock(mutex_);
  if (auto written = data::WrittenVocabulary(input.text_conf())) {
    vocabularies_.emplace(vocabularies_.begin(), input.name(), std::move(written));
  }
}

io::RowWriter& DataCatalog::Writer(const io::Path& path, io::RowWriter::Format format) {
  const std::scoped_lock lock(mutex_);
  return writers_.try_emplace(path, path, format).first->second;
}

std::shared_ptr<const data::Dataset> DataCatalog::Find(const LayerProto& input) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = provided_.find(IdentityOf(input)); found != provided_.end())
    return found->second;
  const auto found = datasets_.find(KeyOf(input));
  return found == datasets_.end() ? nullptr : found->second;
}

void DataCatalog::Provide(const LayerProto& input, std::shared_ptr<const data::Dataset> dataset) {
  const std::scoped_lock lock(mutex_);
  provided_[IdentityOf(input)] = std::move(dataset);
}

std::vector<float> DataCatalog::Statistic(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  if (!statistics_.contains(path)) {
    RequireFile("", path);

    statistics_.emplace(path, data::ReadStatistic(path));
  }
  return statistics_.at(path);
}

void DataCatalog::ProvideStatistic(const std::string& path, std::vector<float> values) {
  const std::scoped_lock lock(mutex_);
  statistics_[path] = std::move(values);
}

std::shared_ptr<DataCatalog> DataCatalog::WithStatisticsOnly() const {
  const std::scoped_lock lock(mutex_);
  auto other = std::make_shared<DataCatalog>();
  other->statistics_ = statistics_;
  return other;
}

Shape SampleShape(const LayerProto& input, const data::Dataset* dataset) {
  Shape written;
  for (const int32_t size : input.store_conf().shape()) written.push_back(size);
  if (input.type() == kTextInput) written = {input.text_conf().length()};
  if (dataset == nullptr) {
    RequireField(written.rank() > 0, "store_conf",
                 "store_conf.shape is missing; it gives the shape of one sample");
    return written;
  }
  const Shape& stored = dataset->info().shape;
  if (written.rank() == 0) {
    const bool grey_image = stored.rank() == 2 && !dataset->info().exact_shape;
    return grey_image || stored.rank() == 0 ? stored.Batch(1) : stored;
  }
  RequireField(written.elements() == stored.elements(), "store_conf.shape",
               "the shape {} has {} values, but each sample of {} is {} and has {}", written,
               written.elements(), dataset->info().source, stored, stored.elements());
  // A record's own shape is only a hint, but an IDX file's says in what order its values lie.
  const Shape wanted = Squeezed(written);
  const Shape found = Squeezed(stored);
  RequireField(
      input.type() != kIdxInput || wanted == found || std::min(wanted.rank(), found.rank()) < 2,
      "store_conf.shape",
      "the samples of {} are {}, but the net takes {}; images are stored as [channels, height, "
      "width]",
      dataset->info().source, stored, written);
  return written;
}

}  // namespace singa
