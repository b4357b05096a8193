#include "data/open_input.h"

#include <algorithm>

#include "core/check.h"
#include "data/format.h"
#include "data/user_data.h"
#include "io/file_tree.h"
#include "io/memory/memory_data.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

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
  WithinField(field, "", [&] { io::RequireStillInMemory(path); });
  RequireField(io::MayExist(path), field, "there is no file \"{}\"{}", path.string(),
               path.is_relative() ? " in the working directory or beside the job" : "");
}

std::shared_ptr<data::Dataset> OpenInput(LayerProto& input) {
  return data::FindFormat(input)->open(input);
}

std::shared_ptr<data::Dataset> WithShapeWritten(std::shared_ptr<data::Dataset> dataset,
                                                LayerProto& input) {
  StoreProto& store = *input.mutable_store_conf();
  if (store.shape().empty()) {
    for (const int64_t size : dataset->info().shape) store.add_shape(static_cast<int32_t>(size));
  }
  return dataset;
}

std::string HintAtLabelFile(const LayerProto& input) {
  return fmt::format("name those of {} with store_conf.label_path, or with --labels",
                     input.store_conf().path());
}

Shape SampleShape(const LayerProto& input, const data::Dataset* dataset) {
  Shape written = data::WrittenShape(input.store_conf());
  if (dataset != nullptr && dataset->info().rows) return dataset->info().shape;
  if (data::IsText(input)) written = {input.text_conf().length()};
  if (data::HasOnlyFields(input)) written = {1};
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
  const bool array = data::FormatIs(input, &data::DataFormat::holds_arrays);
  RequireField(
      !array || wanted == found || std::min(wanted.rank(), found.rank()) < 2, "store_conf.shape",
      "the samples of {} are {}, but the net takes {}; images are stored as [channels, height, "
      "width]",
      dataset->info().source, stored, written);
  return written;
}

}  // namespace singa
