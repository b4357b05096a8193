#include "predict/sample_reader.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/catalog.h"
#include "data/format.h"
#include "data/image/framing.h"
#include "data/image/pixel_format.h"
#include "data/open_input.h"
#include "predict/image/image_files.h"
#include "predict/redirect.h"

namespace singa {

int64_t SampleReader::BatchSizeFor(int64_t values) {
  constexpr int64_t kValuesAtOnce = int64_t{1} << 24;
  const int64_t fit = kValuesAtOnce / values;
  return std::clamp<int64_t>(fit < 32 ? fit : fit / 32 * 32, 1, 1024);
}

void SampleReader::Say(std::span<const std::string> notices) const {
  if (options_.on_notice) std::ranges::for_each(notices, options_.on_notice);
}

std::vector<float> SampleReader::OfImage(std::string_view encoded) const {
  Require(data::Framing::Takes(shape_), "the model takes samples {}, which are no images", shape_);
  const data::PixelConversion conversion = data::ConversionOfImageFiles(input_);
  const data::Framing framing(input_, shape_);
  std::vector<float> sample = framing.Frame(framing.Decode(encoded)).values;
  conversion.Apply(sample);
  return sample;
}

void SampleReader::ReadFiles(std::span<const std::filesystem::path> files,
                             const OnBatch& on_batch) const {
  ImageFiles images(input_, options_);  // Those of consecutive files share their batches.
  const auto read_images = [&] {
    ReadImages(images, [&](std::span<const float> samples, std::span<const size_t> read) {
      std::vector<Prediction> batch;
      for (const size_t i : read) batch.push_back({images.path(i)});
      on_batch(samples, batch);
    });
    images = {input_, options_};
  };
  for (const io::Path& file : files) {
    LayerProto input = input_;
    Redirect(input, file, {}, options_.encoding);
    if (data::ReadsImageFiles(input)) {
      images.Add(file);
      continue;
    }
    read_images();
    ReadDataset(input, on_batch);
  }
  read_images();
}

void SampleReader::ReadImages(
    const ImageFiles& images,
    const std::function<void(std::span<const float>, std::span<const size_t>)>& on_batch) const {
  const size_t size = shape_.elements();
  for (size_t first = 0; first < images.size(); first += BatchSize()) {
    std::vector<float> samples(std::min<size_t>(images.size() - first, BatchSize()) * size);
    const std::vector<size_t> read =
        images.ForEach(first, BatchSize(), [&](size_t i, std::string_view bytes) {
          std::ranges::copy(OfImage(bytes), &samples[(i - first) * size]);
        });
    for (size_t place = 0; place < read.size(); ++place) {
      if (read[place] - first > place)
        std::copy_n(&samples[(read[place] - first) * size], size, &samples[place * size]);
    }
    if (!read.empty()) on_batch(std::span(samples).first(read.size() * size), read);
  }
}

void SampleReader::RequireLabel(float label, const std::string& source, int64_t row) const {
  const auto classes = static_cast<float>(options_.classes);
  Require(!options_.binary || (label >= 0 && label <= 1),
          "{}: row {} has one number more than the model takes, but its first, {}, is no label "
          "from 0 to 1; a label must come first, or be left out",
          source, row + 1, label);
  Require(classes == 0 || (label >= 0 && label < classes && label == std::floor(label)),
          "{}: row {} has one number more than the model takes, but its first, {}, is no class "
          "from 0 to {}; a label must come first, or be left out",
          source, row + 1, label, options_.classes - 1);
}

SampleReader::Opened SampleReader::Open(LayerProto input) const {
  StoreProto& store = *input.mutable_store_conf();
  const auto open_bare_rows = data::FindFormat(input)->open_bare_rows;
  const bool may_have_labels = open_bare_rows != nullptr && store.has_label();
  store.set_has_label(false);
  std::shared_ptr<const data::Dataset> dataset;
  if (data::IsText(input)) {
    dataset = DataCatalog().Open(input);
  } else if (may_have_labels) {
    dataset = open_bare_rows(input, shape_.elements());
  } else {
    dataset = OpenInput(input);
  }
  const bool labelled = may_have_labels && dataset->info().shape == Shape{shape_.elements() + 1};
  if (!labelled && !data::IsText(input) && dataset->info().shape.elements() == shape_.elements())
    dataset = data::InPixelFormat(dataset, input);
  const data::Dataset::Info& info = dataset->info();
  Say(info.notices);
  for (int64_t row = 0; labelled && row < info.size; ++row)
    RequireLabel(data::ReadFloats(*dataset, row).front(), info.source, row);
  Require(labelled || info.shape.elements() == shape_.elements(),
          "{}: its samples are {}, but the model takes {}", info.source, info.shape, shape_);
  if (!labelled) SampleShape(input, dataset.get());  // Throws if the axes are in another order.
  return {dataset, labelled};
}

void SampleReader::Opened::Append(int64_t row, std::vector<float>& samples) const {
  const std::vector<float> sample = data::ReadFloats(*dataset, row);
  samples.insert(samples.end(), sample.begin() + (starts_with_label ? 1 : 0), sample.end());
}

void SampleReader::ReadDataset(const LayerProto& input, const OnBatch& on_batch) const {
  const Opened opened = Open(input);
  const int64_t size = opened.dataset->info().size;
  for (int64_t first = 0; first < size; first += BatchSize()) {
    std::vector<float> samples;
    std::vector<Prediction> batch;
    for (int64_t row = first; row < std::min(size, first + BatchSize()); ++row) {
      opened.Append(row, samples);
      batch.push_back({input.store_conf().path(), row + 1});
    }
    on_batch(samples, batch);
  }
}

}  // namespace singa
