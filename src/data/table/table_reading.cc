#include "data/table/table_reading.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/check.h"
#include "core/text.h"
#include "data/class_names.h"
#include "data/hold_out.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

std::string ContentOf(const ColumnProto& column) {
  if (column.has_word_buckets())
    return fmt::format("free text, whose words are counted in {} values", column.word_buckets());
  if (column.category().empty())
    return fmt::format("numbers, {:.4g} +- {:.4g}", column.mean(), column.std());
  const std::vector<std::string> categories(column.category().begin(), column.category().end());
  return fmt::format("{} categor{} ({})", categories.size(), categories.size() == 1 ? "y" : "ies",
                     ListSome(categories, 4));
}

}  // namespace

std::vector<std::string> ColumnsNamedBy(const LayerProto& input) {
  const TableProto& conf = input.table_conf();
  std::vector<std::string> names(conf.text().begin(), conf.text().end());
  names.insert(names.end(), conf.target().begin(), conf.target().end());
  for (const ColumnProto& column : conf.feature()) names.push_back(column.name());
  return names;
}

std::optional<int> TruthOf(const std::string& cell) {
  static const std::map<std::string, int> words = {
      {"1", 1}, {"0", 0}, {"1.0", 1}, {"0.0", 0}, {"yes", 1}, {"no", 0}, {"true", 1}, {"false", 0}};
  const auto word = words.find(Lowered(cell));
  return word != words.end() ? std::optional(word->second) : std::nullopt;
}

TableReading::TableReading(LayerProto& input, io::Table table)
    : store_(input.store_conf()),
      conf_(*input.mutable_table_conf()),
      tokenized_(TokenizesTable(input)),
      fitted_(tokenized_ || !conf_.feature().empty()),
      table_(std::move(table)),
      info_{.source = table_.source, .dtype = DType::kFloat32, .exact_shape = true} {
  RequireField(!store_.has_label() || !conf_.target().empty(), "table_conf",
               "it needs table_conf {{ target: COLUMN }}; {} has {}", table_.source,
               ListSome(table_.columns));
  if (store_.has_label()) targets_ = Find("target", conf_.target());
  for (const std::string& name : conf_.target()) {
    RequireField(!Lists(conf_.text(), name) &&
                     std::ranges::count(conf_.feature(), name, &ColumnProto::name) == 0,
                 "table_conf.target",
                 "\"{}\" is a feature too, so the net would be given the answer", name);
  }
  Find("text", conf_.text());
  if (!fitted_) {
    Find("ignore", conf_.ignore());
    Find("categorical", conf_.categorical());
  }
  DropUnlabelled();
  NumberYesAndNo();
  info_.size = std::ssize(table_.rows);
  constexpr size_t kBytesToFitARow = 96;  // Its label, hash, line and place in the split.
  io::RequireMemory(table_.source, table_.rows.size() * kBytesToFitARow);
  info_.labels = Classify();
  NoteLookalikes(info_.labels.class_names, table_.source, info_.notices);
  HashRows();
  Fit();
  if (store_.has_label() && !conf_.target_scale().empty()) EncodeTargets();
}

std::vector<size_t> TableReading::Find(const char* field, const Names& names) const {
  std::vector<size_t> columns;
  for (const std::string& name : names)
    columns.push_back(WithinField(fmt::format("table_conf.{}[{}]", field, columns.size()), "",
                                  [&] { return table_.IndexOf(name); }));
  return columns;
}

/// Several targets are never classes, though a model may name its outputs as such.
bool TableReading::knows_targets() const {
  return !conf_.target_scale().empty() || (!store_.class_name().empty() && targets_.size() <= 1);
}

bool TableReading::IsCategorical(size_t column) const {
  return Lists(conf_.categorical(), table_.columns[column]) || !LooksNumeric(table_, column);
}

/// An empty list of tags says that none applies.
void TableReading::DropUnlabelled() {
  const auto lacks = [&](const io::Record& row) {
    return !has_tags() && std::ranges::any_of(targets_, [&](size_t column) {
      return io::IsMissing(row.cells[column]);
    });
  };
  std::vector<std::string> lines;
  for (const io::Record& row : table_.rows) {
    if (lacks(row)) lines.push_back(std::to_string(row.line));
  }
  std::erase_if(table_.rows, lacks);
  Require(!table_.rows.empty(), "{}: no row has a value for each target", table_.source);
  if (lines.empty()) return;
  info_.notices.push_back(fmt::format("{}: rows without a target are left out, on line{} {}",
                                      table_.source, lines.size() > 1 ? "s" : "", ListSome(lines)));
}

/// A single target of such words has classes of those names instead.
void TableReading::NumberYesAndNo() {
  for (const size_t column : targets_.size() > 1 ? targets_ : std::vector<size_t>()) {
    const auto truth = [&](const io::Record& row) { return TruthOf(row.cells[column]); };
    if (!std::ranges::all_of(table_.rows, &std::optional<int>::has_value, truth)) continue;
    for (io::Record& row : table_.rows) row.cells[column] = truth(row) == 1 ? "1" : "0";
  }
}

/// It is empty unless the target has classes.
Labels TableReading::Classify() const {
  const bool classes =
      has_tags() ||
      (knows_targets()
           ? conf_.target_scale().empty()
           : std::ranges::any_of(targets_, [&](size_t column) { return IsCategorical(column); }));
  if (targets_.empty() || !classes) return {.source = table_.source};
  RequireField(targets_.size() == 1, "table_conf.target",
               "a target with classes must be the only one; several must all be numbers, or yes "
               "and no");
  std::vector<std::string_view> written;
  written.reserve(table_.rows.size());
  for (const io::Record& row : table_.rows) written.emplace_back(row.cells[targets_.front()]);
  const auto locate = [&](int64_t row) { return table_.Locate(table_.rows[row]); };
  return has_tags() ? LabelsByTags(written, conf_.tag_separator(), store_, locate)
                    : LabelsByName(written, store_, locate);
}

/// The columns that the net reads. They go by their names, so that their order in the file changes
/// nothing.
std::vector<std::string> TableReading::FeatureNames() const {
  if (tokenized_) return {conf_.text().begin(), conf_.text().end()};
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
void TableReading::HashRows() {
  hashes_.resize(table_.rows.size());
  for (const std::string& name : FeatureNames()) {
    const size_t column = table_.IndexOf(name);
    for (size_t row = 0; row < hashes_.size(); ++row) {
      std::string_view cell = io::Trimmed(table_.rows[row].cells[column]);
      if (io::IsMissing(cell)) cell = {};
      const std::optional<double> number = table_.NumberIn(cell);
      const double value = number.value_or(0) + 0.0;  // The sum turns -0 into 0.
      hashes_[row] =
          HashOf(number ? std::as_bytes(std::span(&value, 1)) : std::as_bytes(std::span(cell)),
                 hashes_[row]);
    }
  }
}

/// Fits what the input leaves open on the rows that are not held out.
void TableReading::Fit() {
  ValidationSplitProto split = store_.validation_split();
  const std::vector<bool> held_out =
      ChooseHeldOut(hashes_, ClassesOf(info_), store_.validation_fraction(), split);
  std::vector<const io::Record*> rows;
  for (size_t i = 0; i < held_out.size(); ++i) {
    if (!held_out[i]) rows.push_back(&table_.rows[i]);
  }
  for (const std::string& name : fitted_ ? std::vector<std::string>() : FeatureNames()) {
    const size_t column = table_.IndexOf(name);
    *conf_.add_feature() = Lists(conf_.text(), name)
                               ? FitText(table_, column, rows)
                               : FitColumn(table_, column, rows, IsCategorical(column));
  }
  if (!knows_targets() && info_.labels.values.empty()) FitTargets(rows);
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

void TableReading::FitTargets(std::span<const io::Record* const> rows) {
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

void TableReading::EncodeTargets() {
  RowEncoder encoder(conf_.target_scale(), table_);
  io::Reserve(table_.source, info_.labels.values, table_.rows.size() * conf_.target_scale_size());
  for (const io::Record& row : table_.rows) encoder.Encode(row, info_.labels.values);
  info_.labels.shape = {conf_.target_scale_size()};
  Describe(conf_.target_scale(), encoder, "target", info_);
}

void TableReading::Describe(const RowEncoder::Columns& columns, const RowEncoder& encoder,
                            const char* role, Dataset::Info& info) const {
  encoder.RequireNumbers();
  std::ranges::move(encoder.Notices(), std::back_inserter(info.notices));
  std::vector<std::string> remarks;
  for (const ColumnProto& column : columns) {
    const size_t index = table_.IndexOf(column.name());
    const auto missing = std::ranges::count_if(
        table_.rows, [&](const io::Record& row) { return io::IsMissing(row.cells[index]); });
    remarks.push_back(fmt::format("{} \"{}\": {}{}", role, column.name(), ContentOf(column),
                                  missing > 0 ? fmt::format("; {} missing", missing) : ""));
    NoteLookalikes(std::vector(column.category().begin(), column.category().end()),
                   fmt::format("{}: the column \"{}\"", table_.source, column.name()),
                   info.notices);
  }
  info.remarks.insert(info.remarks.begin(), remarks.begin(), remarks.end());
}

TableRows::TableRows(const TableReading& reading) : hashes_(reading.hashes()) {
  info_ = reading.info();
  lines_.reserve(info_.size);
  for (const io::Record& row : reading.table().rows) lines_.push_back(row.line);
}

std::string TableRows::Locate(int64_t index) const {
  return fmt::format("{}:{}", info_.source, lines_[index]);
}

}  // namespace singa::data
