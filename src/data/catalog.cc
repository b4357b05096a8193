#include "data/catalog.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/check.h"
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

std::shared_ptr<data::Dataset> OpenDataset(const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  RequireField(
      input.type() != kUserInput, "",
      "it has no data; name a registered DataSource in its user_type, or feed it from a program");
  if (input.type() == kRandomInput) {
    const RandomInputProto& random = input.random_conf();
    return data::MakeRandomDataset(random.num_samples(), SampleShape(input, nullptr),
                                   store.has_label() ? random.num_classes() : 0);
  }
  RequireFile("store_conf.path", store.path());
  RequireField(store.backend() == "kvfile" || input.type() != kRecordInput, "store_conf.backend",
               "records cannot be read from the backend \"{}\"; use \"kvfile\"", store.backend());
  return input.type() == kIdxInput ? OpenIdx(store)
                                   : data::OpenRecords(store.path(), store.has_label());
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
  return fmt::format("{}\n{}\n{}\n{}\n{}", static_cast<int>(input.type()), store.path(),
                     store.label_path(), store.has_label(),
                     input.type() == kRandomInput
                         ? input.random_conf().SerializeAsString() + store.SerializeAsString()
                         : "");
}

/// Tells the inputs of one job apart.
std::string IdentityOf(const LayerProto& input) {
  return fmt::format("{}@{}-{}", input.name(), fmt::join(input.include(), ","),
                     fmt::join(input.exclude(), ","));
}

}  // namespace

std::shared_ptr<const data::Dataset> DataCatalog::Open(const LayerProto& input) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = provided_.find(IdentityOf(input)); found != provided_.end())
    return found->second;
  auto& dataset = datasets_[KeyOf(input)];
  if (dataset == nullptr) dataset = OpenDataset(input);
  return dataset;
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
    statistics_.emplace(path, data::ReadFloats(*data::OpenRecords(path, false), 0));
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
