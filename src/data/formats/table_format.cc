#include <algorithm>

#include "data/fields.h"
#include "data/formats/registered.h"
#include "data/open_input.h"
#include "data/table/table_reading.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

/// It keeps only the values that are not 0, as categories and words make mostly zeros.
class TableDataset final : public TableRows {
 public:
  TableDataset(const TableReading& reading, const RowEncoder::Columns& columns)
      : TableRows(reading) {
    info_.shape = {RowEncoder::WidthOf(columns)};
    RowEncoder encoder(columns, reading.table());
    std::vector<float> values;
    for (const io::Record& row : reading.table().rows) {
      values.clear();
      encoder.Encode(row, values);
      io::Reserve(info_.source, entries_, entries_.size() + values.size());
      for (uint32_t place = 0; place < values.size(); ++place) {
        if (values[place] != 0) entries_.push_back({place, values[place]});
      }
      starts_.push_back(entries_.size());
    }
    reading.Describe(columns, encoder, "column", info_);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    const std::span<float> values = As<float>(sample);
    std::ranges::fill(values, 0.0F);
    for (size_t at = starts_[index]; at < starts_[index + 1]; ++at)
      values[entries_[at].place] = entries_[at].value;
  }

 private:
  struct Entry {
    uint32_t place;
    float value;
  };

  std::vector<Entry> entries_;
  std::vector<size_t> starts_ = {0};  // Of each row's entries.
};

std::shared_ptr<Dataset> OpenTableInput(LayerProto& input) {
  const StoreProto& store = input.store_conf();
  RequireFile("store_conf.path", store.path());
  const TableReading reading(input, io::Table::Read(store.path(), input.table_conf().separator(),
                                                    ColumnsNamedBy(input), store.encoding()));
  return WithShapeWritten(std::make_shared<TableDataset>(reading, input.table_conf().feature()),
                          input);
}

}  // namespace

DataFormat TableFormat() {
  return {.type = kTableInput,
          .content = Content::kTable,
          .open = OpenTableInput,
          .label_hint = [](const LayerProto&) -> std::string {
            return "name its column in table_conf.target";
          },
          .keeps_format = true,
          .depends_on_layer = true};
}

}  // namespace singa::data
