#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/formats/registered.h"
#include "data/hold_out.h"
#include "data/open_input.h"
#include "data/table/columns.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

/// A table with what a kTableInput says of it.
class Reading {
 public:
  explicit Reading(LayerProto& input)
      : store_(input.store_conf()),
        conf_(*input.mutable_table_conf()),
        fitted_(!conf_.feature().empty()) {
    std::vector<std::string> expected(conf_.target().begin(), conf_.target().end());
    for (const ColumnProto& column : conf_.feature()) expected.push_back(column.name());
    table_ = io::Table::Read(store_.path(), conf_.separator(), expected, store_.encoding());
    RequireField(!store_.has_label() || !conf_.target().empty(), "table_conf",
                 "it needs table_conf {{ target: COLUMN }}; {} has {}", table_.source,
                 ListSome(table_.columns));
    if (store_.has_label()) targets_ = Find("target", conf_.target());
    for (const ColumnProto& column : conf_.feature()) {
      RequireField(!Lists(conf_.target(), column.name()), "table_conf.target",
                   "\"{}\" is a feature too, so the net would be given the answer", column.name());
    }
    if (fitted_) return;
    Find("ignore", conf_.ignore());
    Find("categorical", conf_.categorical());
  }

  const io::Table& table() const { return table_; }

  /// Takes out the rows that have nothing to learn from. Returns a notice if there are any.
  std::string DropUnlabelled() {
    const auto lacks = [&](const io::Record& row) {
      return std::ranges::any_of(targets_,
                                 [&](size_t column) { return io::IsMissing(row.cells[column]); });
    };
    std::vector<std::string> lines;
    for (const io::Record& row : table_.rows) {
      if (lacks(row)) lines.push_back(std::to_string(row.line));
    }
    std::erase_if(table_.rows, lacks);
    Require(!table_.rows.empty(), "{}: no row has a value for each target", table_.source);
    if (lines.empty()) return "";
    return fmt::format("{}: rows without a target are left out, on line{} {}", table_.source,
                       lines.size() > 1 ? "s" : "", ListSome(lines));
  }

  /// Empty unless the target has classes.
  Labels Classify() const {
    if (targets_.empty() || (knows_targets() ? !conf_.target_scale().empty()
                                             : std::ranges::none_of(targets_, [&](size_t column) {
                                                 return IsCategorical(column);
                                               })))
      return {.source = table_.source};
    RequireField(targets_.size() == 1, "table_conf.target",
                 "a target with classes must be the only one; several must all be numbers");
    std::vector<std::string_view> written;
    written.reserve(table_.rows.size());
    for (const io::Record& row : table_.rows) written.emplace_back(row.cells[targets_.front()]);
    return LabelsByName(written, store_,
                        [&](int64_t row) { return table_.Locate(table_.rows[row]); });
  }

  /// The columns that the net reads. They go by their names, so that their order in the file
  /// changes nothing.
  std::vector<std::string> FeatureNames() const {
    std::vector<std::string> names;
    for (const ColumnProto& column : conf_.feature()) names.push_back(column.name());
    for (const std::string& name : table_.columns) {
      if (!fitted_ && !name.empty() && !Lists(conf_.target(), name) && !Lists(conf_.ignore(), name))
        names.push_back(name);
    }
    Require(!names.empty(),
            "{}: no column is left to predict from; each is a target, has no name, or is ignored, "
            "as `singa init` does with one that only numbers or names the rows",
            table_.source);
    std::ranges::sort(names);
    return names;
  }

  /// A number counts by its value, so that saving the table in another way changes no hash.
  std::vector<uint64_t> HashRows() const {
    std::vector<uint64_t> hashes(table_.rows.size());
    for (const std::string& name : FeatureNames()) {
      const size_t column = table_.IndexOf(name);
      for (size_t row = 0; row < hashes.size(); ++row) {
        std::string_view cell = table_.rows[row].cells[column];
        if (io::IsMissing(cell)) cell = {};
        const std::optional<double> number = table_.NumberIn(cell);
        const double value = number.value_or(0) + 0.0;  // The sum turns -0 into 0.
        hashes[row] =
            HashOf(number ? std::as_bytes(std::span(&value, 1)) : std::as_bytes(std::span(cell)),
                   hashes[row]);
      }
    }
    return hashes;
  }

  /// Fits what the input leaves open on the rows that are not held out.
  void Fit(std::span<const uint64_t> hashes, const Labels& classes) {
    ValidationSplitProto split = store_.validation_split();
    const std::vector<bool> held_out =
        ChooseHeldOut(hashes, classes.values, store_.validation_fraction(), split);
    std::vector<const io::Record*> rows;
    for (size_t i = 0; i < held_out.size(); ++i) {
      if (!held_out[i]) rows.push_back(&table_.rows[i]);
    }
    for (const std::string& name : fitted_ ? std::vector<std::string>() : FeatureNames()) {
      *conf_.add_feature() =
          FitColumn(table_, table_.IndexOf(name), rows, IsCategorical(table_.IndexOf(name)));
    }
    if (!knows_targets() && classes.values.empty()) FitTargets(rows);
    const auto holds = [&](const ColumnProto& column) {
      constexpr double kRounding = 1e-5;
      return !column.category().empty() ||
             std::fabs(FitColumn(table_, table_.IndexOf(column.name()), rows, false).mean() -
                       column.mean()) <= kRounding * column.std();
    };
    // A model of format 1 has no hash of its rows, but its means show whether they are the same.
    RequireField(!split.by_position() || std::ranges::all_of(conf_.feature(), holds),
                 "store_conf.path", "{}", kPositionsHaveChanged);
  }

 private:
  void FitTargets(std::span<const io::Record* const> rows) {
    for (size_t i = 0; i < targets_.size(); ++i) {
      ColumnProto& target = *conf_.add_target_scale();
      target.set_name(conf_.target(static_cast<int>(i)));
      // Yes and no stay as they are, for a binary cross-entropy.
      const auto binary = [&](const io::Record& row) {
        const double value = table_.NumberIn(row.cells[targets_[i]]).value_or(-1);
        return value == 0 || value == 1;
      };
      if (!std::ranges::all_of(table_.rows, binary))
        target = FitColumn(table_, targets_[i], rows, false);
      target.clear_category();
    }
  }

  bool knows_targets() const {
    return !conf_.target_scale().empty() || !store_.class_name().empty();
  }

  std::vector<size_t> Find(const char* field, const Names& names) const {
    std::vector<size_t> columns;
    for (const std::string& name : names)
      columns.push_back(WithinField(fmt::format("table_conf.{}[{}]", field, columns.size()), "",
                                    [&] { return table_.IndexOf(name); }));
    return columns;
  }

  bool IsCategorical(size_t column) const {
    return Lists(conf_.categorical(), table_.columns[column]) || !LooksNumeric(table_, column);
  }

  const StoreProto& store_;
  TableProto& conf_;
  const bool fitted_;
  io::Table table_;
  std::vector<size_t> targets_;
};

std::string Describe(const ColumnProto& column, const io::Table& table, const char* role) {
  const size_t index = table.IndexOf(column.name());
  const auto missing = std::ranges::count_if(
      table.rows, [&](const io::Record& row) { return io::IsMissing(row.cells[index]); });
  const std::vector<std::string> categories(column.category().begin(), column.category().end());
  return fmt::format(
      "{} \"{}\": {}{}", role, column.name(),
      categories.empty()
          ? fmt::format("numbers, {:.4g} +- {:.4g}", column.mean(), column.std())
          : fmt::format("{} categor{} ({})", categories.size(),
                        categories.size() == 1 ? "y" : "ies", ListSome(categories, 4)),
      missing > 0 ? fmt::format("; {} missing", missing) : "");
}

class TableDataset final : public Dataset {
 public:
  explicit TableDataset(LayerProto& input) {
    Reading reading(input);
    const io::Table& table = reading.table();
    const TableProto& conf = input.table_conf();
    info_ = {.source = table.source, .dtype = DType::kFloat32, .exact_shape = true};
    if (std::string notice = reading.DropUnlabelled(); !notice.empty())
      info_.notices.push_back(std::move(notice));
    info_.size = std::ssize(table.rows);
    constexpr size_t kBytesToFitARow = 96;  // Its label, hash, line and place in the split.
    io::RequireMemory(table.source, table.rows.size() * kBytesToFitARow);
    info_.labels = reading.Classify();
    NoteLookalikes(info_.labels.class_names, table.source, info_.notices);
    row_hashes_ = reading.HashRows();
    reading.Fit(row_hashes_, info_.labels);
    info_.shape = {RowEncoder::WidthOf(conf.feature())};
    values_ = Encode(conf.feature(), table, "column");
    if (input.store_conf().has_label() && !conf.target_scale().empty()) {
      info_.labels.values = Encode(conf.target_scale(), table, "target");
      info_.labels.shape = {conf.target_scale_size()};
    }
    lines_.reserve(table.rows.size());
    for (const io::Record& row : table.rows) lines_.push_back(row.line);
  }

  void Read(int64_t index, std::span<std::byte> sample) const override {
    std::memcpy(sample.data(), &values_[index * info_.shape[0]], sample.size());
  }
  std::string Locate(int64_t index) const override {
    return fmt::format("{}:{}", info_.source, lines_[index]);
  }

 private:
  std::vector<uint64_t> HashContents() const override { return row_hashes_; }

  std::vector<float> Encode(const RowEncoder::Columns& columns, const io::Table& table,
                            const char* role) {
    RowEncoder encoder(columns, table);
    std::vector<float> values;
    io::Reserve(table.source, values, table.rows.size() * RowEncoder::WidthOf(columns));
    for (const io::Record& row : table.rows) encoder.Encode(row, values);
    encoder.RequireNumbers();
    std::ranges::move(encoder.Notices(), std::back_inserter(info_.notices));
    for (const ColumnProto& column : columns) {
      info_.remarks.push_back(Describe(column, table, role));
      NoteLookalikes(std::vector(column.category().begin(), column.category().end()),
                     fmt::format("{}: the column \"{}\"", table.source, column.name()),
                     info_.notices);
    }
    return values;
  }

  std::vector<float> values_;
  std::vector<int64_t> lines_;
  std::vector<uint64_t> row_hashes_;
};

/// Unless the input's table_conf has its features, they are fitted on the rows that are not held
/// out, and written there.
std::shared_ptr<Dataset> OpenTableInput(LayerProto& input) {
  RequireFile("store_conf.path", input.store_conf().path());
  return WithShapeWritten(std::make_shared<TableDataset>(input), input);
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
