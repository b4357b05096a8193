#include "data/open_input.h"

#include <algorithm>

#include "core/check.h"
#include "data/user_data.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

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

std::shared_ptr<data::Dataset> OpenAndFit(LayerProto& input) {
  StoreProto& store = *input.mutable_store_conf();
  std::shared_ptr<data::Dataset> dataset =
      input.type() == kImageInput ? data::OpenImages(input) : data::OpenTable(input);
  if (store.shape().empty()) {
    for (const int64_t size : dataset->info().shape) store.add_shape(static_cast<int32_t>(size));
  }
  return dataset;
}

/// Without the axes of size 1.
Shape Squeezed(const Shape& shape) {
  Shape squeezed;
  for (const int64_t size : shape) {
    if (size != 1) squeezed.push_back(size);
  }
  return squeezed;
}

}  // namespace

void RequireFile(std::string_view field, const io::Path& path) {
  RequireField(!path.empty(), field, "{} is missing; it names the file to read", field);
  RequireField(io::Exists(path), field, "there is no file \"{}\"{}", path.string(),
               path.is_relative() ? " in the working directory or beside the job" : "");
}

std::shared_ptr<data::Dataset> OpenInput(LayerProto& input) {
  const StoreProto& store = input.store_conf();
  RequireField(
      input.type() != kUserInput, "",
      "it has no data; name a registered DataSource in its user_type, or feed it from a program");
  if (input.type() == kRandomInput) {
    return data::MakeRandomDataset(input.random_conf(), SampleShape(input, nullptr),
                                   store.has_label());
  }
  RequireFile("store_conf.path", store.path());
  if (input.type() == kImageInput || input.type() == kTableInput) return OpenAndFit(input);
  if (input.type() == kIdxInput) return OpenIdx(store);
  if (input.type() == kArrayInput) {
    if (store.has_label_path()) RequireFile("store_conf.label_path", store.label_path());
    return data::OpenArrays({store.path(), store.label_path(), input.array_conf().samples(),
                             input.array_conf().labels(), store.has_label(),
                             data::WrittenShape(store)});
  }
  if (input.type() == kRecordInput &&
      (store.backend() == "cifar10" || store.backend() == "cifar100"))
    return data::OpenCifar(store.path(), store.backend() == "cifar100");
  if (input.type() == kRecordInput)
    return data::OpenRecords(store.path(), FormatOf(store), store.has_label());
  return data::OpenCsv(store.path(), CsvFormatOf(store));
}

data::CsvFormat CsvFormatOf(const StoreProto& store) {
  const std::string backend = store.has_backend() ? store.backend() : "textfile";
  RequireField(backend == "textfile" || backend == "kvfile", "store_conf.backend",
               "CSV cannot be read from the backend \"{}\"; use \"textfile\" or \"kvfile\"",
               backend);
  return {store.separator(), store.has_label(), backend == "kvfile", store.encoding()};
}

Shape SampleShape(const LayerProto& input, const data::Dataset* dataset) {
  Shape written = data::WrittenShape(input.store_conf());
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
  // A record's own shape is only a hint, but an array's says in what order its values lie.
  const Shape wanted = Squeezed(written);
  const Shape found = Squeezed(stored);
  const bool array = input.type() == kIdxInput || input.type() == kArrayInput;
  RequireField(
      !array || wanted == found || std::min(wanted.rank(), found.rank()) < 2, "store_conf.shape",
      "the samples of {} are {}, but the net takes {}; images are stored as [channels, height, "
      "width]",
      dataset->info().source, stored, written);
  return written;
}

}  // namespace singa
