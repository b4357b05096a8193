#include "predict/sample_reader.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "data/catalog.h"
#include "data/format.h"
#include "data/image/framing.h"
#include "data/image/pixel_format.h"
#include "data/open_input.h"
#include "data/table/columns.h"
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

std::vector<float> SampleReader::OfRows(std::span<const TableRow> rows) const {
  Require(data::IsTable(input_), "the model was not trained on a table");
  const auto& features = input_.table_conf().feature();
  io::Table table{"the rows"};
  for (const ColumnProto& column : features) table.columns.push_back(column.name());
  data::RowEncoder encoder(features, table);
  std::vector<float> samples;
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    io::Record record{i + 1};
    for (const std::string& name : table.columns) {
      const auto cell = rows[i].find(name);
      Require(cell != rows[i].end(), "row {} has no \"{}\"; give an empty text for a missing value",
              i + 1, name);
      record.cells.emplace_back(io::Trimmed(cell->second));
    }
    encoder.Encode(record, samples);
  }
  encoder.RequireNumbers();
  Say(encoder.Notices());
  return samples;
}

void SampleReader::ReadFiles(std::span<const std::filesystem::path> files,
                             std::span<const std::string> keep, const OnBatch& on_batch) const {
  Require(keep.empty() || data::IsTable(input_),
          "only the columns of a table can be kept, and the model was not trained on one");
  ImageFiles images(input_, options_);  // Those of consecutive files share their batches.
  for (const io::Path& file : files) {
    LayerProto input = input_;
    Redirect(input, file, {}, options_.encoding);
    if (data::ReadsImageFiles(input)) {
      images.Add(file);
      continue;
    }
    ReadImages(std::exchange(images, {input_, options_}), on_batch);
    data::IsTable(input) ? ReadTable(file, keep, on_batch) : ReadDataset(input, on_batch);
  }
  ReadImages(images, on_batch);
}

void SampleReader::ReadImages(const ImageFiles& images, const OnBatch& on_batch) const {
  const size_t size = shape_.elements();
  for (size_t first = 0; first < images.size(); first += BatchSize()) {
    std::vector<float> samples(std::min<size_t>(images.size() - first, BatchSize()) * size);
    std::vector<Prediction> batch;
    for (const size_t i : images.ForEach(first, BatchSize(), [&](size_t i, std::string_view bytes) {
           std::ranges::copy(OfImage(bytes), &samples[(i - first) * size]);
         })) {
      if (i - first > batch.size())
        std::copy_n(&samples[(i - first) * size], size, &samples[batch.size() * size]);
      batch.push_back({images.path(i)});
    }
    if (!batch.empty()) on_batch(std::span(samples).first(batch.size() * size), batch);
  }
}

void SampleReader::ReadTable(const std::filesystem::path& file, std::span<const std::string> keep,
                             const OnBatch& on_batch) const {
  const TableProto& conf = input_.table_conf();
  std::vector<std::string> expected;
  for (const ColumnProto& column : conf.feature()) expected.push_back(column.name());
  const io::Table table = io::Table::Read(file, conf.separator(), expected, options_.encoding);
  std::vector<size_t> kept(keep.size());
  std::ranges::transform(keep, kept.begin(),
                         [&](const std::string& name) { return table.IndexOf(name); });
  data::RowEncoder encoder(conf.feature(), table);
  std::vector<float> samples;
  // A first pass checks all rows, so that a bad file gives no result.
  for (const io::Record& row : table.rows) {
    samples.clear();
    encoder.Encode(row, samples);
  }
  encoder.RequireNumbers();
  Say(encoder.Notices());
  Require(std::ssize(samples) == shape_.elements(),
          "{}: its samples do not fit the model, which takes {}", table.source, shape_);
  const int64_t size = std::ssize(table.rows);
  for (int64_t first = 0; first < size; first += BatchSize()) {
    std::vector<Prediction> batch;
    samples.clear();
    for (int64_t row = first; row < std::min(size, first + BatchSize()); ++row) {
      encoder.Encode(table.rows[row], samples);
      batch.push_back({table.source, row + 1});
      for (const size_t column : kept) batch.back().kept.push_back(table.rows[row].cells[column]);
    }
    on_batch(samples, batch);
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
