#include "predict/table/picture_rows.h"

#include <algorithm>

#include "core/check.h"
#include "data/user_data.h"
#include "predict/image/image_files.h"

namespace singa {

void ReadPictureRows(const io::Path& file, std::span<const std::string> keep,
                     const LayerProto& input, const Ports& ports, const RowReader& rows,
                     const SampleReader::Options& options, const OnPortValues& on_batch) {
  ImageFiles images(input, options);
  images.Add(file);
  Require(images.line(0) > 0, "{}: {}, so it needs a table that lists the pictures beside them",
          file.string(),
          keep.empty() ? "the model also reads other columns" : "columns are to be kept");
  io::TableHints hints = data::HintsOf(input);
  hints.encoding = options.encoding;
  hints.expected.insert(hints.expected.end(), keep.begin(), keep.end());
  data::TypedTable table(io::ReadTable(file, hints));
  FileRows own(rows, keep);
  own.Take(table);
  const std::vector<int64_t>& lines = table.cells().lines;
  const Shape shape = data::WrittenShape(input.store_conf());
  const SampleReader pictures(input, shape, options);
  pictures.ReadImages(images, [&](std::span<const float> samples, std::span<const size_t> read) {
    const FieldValues pixels{.reals = {samples.begin(), samples.end()}};
    FieldValues columns;
    std::vector<Prediction> batch;
    for (const size_t image : read) {
      const auto line = std::ranges::lower_bound(lines, images.line(image));
      Require(line != lines.end() && *line == images.line(image),
              "{}:{}: this picture has no row of columns", file.string(), images.line(image));
      own.AppendSample(line - lines.begin(), columns.reals);
      batch.push_back(own.PredictionOf(line - lines.begin()));
      batch.back().source = images.path(image);
      batch.back().row = 1;
    }
    std::vector<const FieldValues*> values;
    values.reserve(ports.inputs.size());
    for (const InputPort& port : ports.inputs)
      values.push_back(port.field != nullptr ? &columns : &pixels);
    on_batch(values, batch);
  });
  own.Finish();
}

}  // namespace singa
