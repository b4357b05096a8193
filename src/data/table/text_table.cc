#include "data/table/text_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/check.h"
#include "core/system/parallel.h"
#include "core/text.h"
#include "data/fields.h"
#include "data/open_input.h"
#include "data/text/words.h"
#include "data/user_data.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "io/memory_budget.h"

namespace singa::data {
namespace {

constexpr std::array<std::string_view, 4> kUsualTexts = {"text", "sentence", "sentence1", "text1"};
constexpr std::array<std::string_view, 6> kUsualTargets = {"label", "labels",   "target",
                                                           "class", "category", "score"};

bool IsAmong(std::span<const std::string_view> usual, const std::string& name) {
  return std::ranges::count(usual, Lowered(name)) > 0;
}

io::Table ReadLines(const LayerProto& input) {
  const StoreProto& store = input.store_conf();
  const TableProto& conf = input.table_conf();
  Require(conf.text_size() <= 1 && !store.has_label(),
          "{}: it has a text on each line, and {} a table; save it as CSV, with a header",
          store.path(), store.has_label() ? "labels need" : "the model's pairs of texts need");
  io::Table table(store.path(), {conf.text().empty() ? "text" : conf.text(0)});
  const std::string text = io::ReadEncodedText(io::InputFile(store.path()), store.encoding());
  int64_t number = 0;
  for (const auto& part : std::views::split(text, '\n')) {
    ++number;
    const std::string_view line = io::Trimmed({part.begin(), part.end()});
    if (line.empty()) continue;
    table.columns.front().Append(line);
    table.lines.push_back(number);
  }
  Require(table.rows() > 0, "{}: the file is empty", table.source());
  return table;
}

/// Returns the columns that have a name, and no role yet.
std::vector<std::string> ColumnsLeft(const io::Table& table, const TableProto& conf) {
  std::vector<std::string> names = table.names();
  std::erase_if(names, [&](const std::string& name) {
    return name.empty() || Lists(conf.target(), name) || Lists(conf.ignore(), name) ||
           Lists(conf.text(), name);
  });
  return names;
}

/// Keeps the names that are `wanted`, unless none is. Returns whether any is.
template <typename Wanted>
bool Prefer(std::vector<std::string>& names, const Wanted& wanted) {
  if (std::ranges::none_of(names, wanted)) return false;
  std::erase_if(names, std::not_fn(wanted));
  return true;
}

void ChooseTexts(const io::Table& table, TableProto& conf) {
  constexpr double kMostWordsInAName = 3;
  std::vector<std::string> names = ColumnsLeft(table, conf);
  Prefer(names, [](const std::string& name) { return !IsAmong(kUsualTargets, name); });
  Prefer(names, [&](const std::string& name) {
    return !LooksNumeric(table.columns[table.IndexOf(name)]);
  });
  const bool sentences = Prefer(names, [&](const std::string& name) {
    return Lowered(name) == "text" || HoldsSentences(table, table.IndexOf(name));
  });
  Require(names.size() == 1 || (sentences && names.size() == 2),
          "{}: the model reads one text or a pair, and it is not clear which of the columns {} "
          "those are; name them with --text",
          table.source(), ListSome(names.empty() ? table.names() : names));
  Require(sentences || IsAmong(kUsualTexts, names.front()) ||
              !LooksNumeric(table.columns[table.IndexOf(names.front())]),
          "{}: the model reads text, and the table has only numbers", table.source());
  Require(
      !conf.target().empty() || CountWords(names.front()) <= kMostWordsInAName,
      "{}: its first line, \"{:.40}\", looks like a text and not like a header; add a line that "
      "names the columns, or name that one with --text",
      table.source(), names.front());
  conf.mutable_text()->Add(names.begin(), names.end());
}

/// A model with several labels or numbers may have a column for each, under its own names.
void ChooseTargets(const io::Table& table, const StoreProto& store, TableProto& conf) {
  const auto is_column = [&](const std::string& name) {
    return std::ranges::count(table.names(), name) > 0;
  };
  const bool classifies = conf.tag_separator().empty() && conf.target_scale().empty();
  std::vector<std::string> names(store.class_name().begin(), store.class_name().end());
  for (const ColumnProto& column : conf.target_scale()) names.push_back(column.name());
  if (classifies || names.empty() || !std::ranges::all_of(names, is_column)) {
    Require(conf.target_scale_size() <= 1, "{}: it needs a column for each of {}", table.source(),
            ListSome(names));
    names = ColumnsLeft(table, conf);
    Prefer(names, [](const std::string& name) { return IsAmong(kUsualTargets, name); });
    Prefer(names, [](const std::string& name) { return Lowered(name) == "label"; });
    Require(names.size() == 1,
            "{}: it is not clear which of the columns {} has the labels; name it with --target",
            table.source(), ListSome(names.empty() ? table.names() : names));
  }
  conf.mutable_target()->Add(names.begin(), names.end());
}

std::vector<FieldSpec> TokenFieldsOf(int64_t length) {
  std::vector<FieldSpec> fields;
  fields.reserve(std::size(kTokenFields));
  for (const char* name : kTokenFields)
    fields.push_back({.name = name, .shape = {length}, .integer = true, .varies = true});
  return fields;
}

class TextTableDataset final : public TableRows {
 public:
  TextTableDataset(LayerProto& input, TypedTable& table, const Tokenizer& tokenizer)
      : TableRows(input, table),
        texts_(
            TokenizeRows(input, tokenizer, table, 0, table.rows(), ThreadsOf(input.store_conf()))) {
    std::vector<int64_t> lengths = texts_.fields.front().lengths;
    starts_.resize(lengths.size());
    std::exclusive_scan(lengths.begin(), lengths.end(), starts_.begin(), int64_t{0});
    std::ranges::sort(lengths, std::greater());
    info_.shape = {1};
    info_.only_fields = info_.splits_by_content = true;
    const std::vector<FieldSpec> tokens = TokenFieldsOf(lengths.front());
    info_.fields.insert(info_.fields.begin(), tokens.begin(), tokens.end());
    info_.field_lengths = {.longest = lengths};
    const TableProto& conf = input.table_conf();
    info_.remarks.insert(info_.remarks.begin(),
                         fmt::format("{} \"{}\": {:.1f} tokens on average, and at most {}",
                                     conf.text_size() > 1 ? "the pair of texts" : "the text",
                                     fmt::join(conf.text(), "\" and \""),
                                     static_cast<double>(texts_.fields.front().integers.size()) /
                                         static_cast<double>(info_.size),
                                     lengths.front()));
    if (texts_.truncated > 0)
      info_.notices.push_back(TruncationNotice(input, table, texts_.truncated));
  }

  void Read(int64_t /*index*/, std::span<std::byte> sample) const override {
    std::ranges::fill(sample, std::byte{});
  }
  int64_t ReadField(int64_t index, size_t field, std::span<std::byte> values) const override {
    if (field == kTokenFields.size()) {
      columns_->Read(index, As<float>(values));
      return 0;
    }
    const FieldValues& all = texts_.fields[field];
    const std::span<int64_t> row = As<int64_t>(values);
    std::fill(std::copy_n(&all.integers[starts_[index]], all.lengths[index], row.begin()),
              row.end(), 0);
    return all.lengths[index];
  }

 private:
  TokenizedTexts texts_;
  std::vector<int64_t> starts_;
};

}  // namespace

void CompleteTextTable(LayerProto& input) {
  input.mutable_text_conf()->clear_tokenizer_path();  // The catalog has it, as a model will.
  StoreProto& store = *input.mutable_store_conf();
  store.clear_field();
  std::vector<FieldSpec> fields = TokenFieldsOf(input.text_conf().length());
  if (input.table_conf().embedded())
    fields.push_back({.name = kColumnsField, .shape = {RowLayout(input.table_conf()).width()}});
  FitFields(fields, {}, store);
}

TypedTable ReadTextTable(LayerProto& input) {
  const StoreProto& store = input.store_conf();
  TableProto& conf = *input.mutable_table_conf();
  RequireFile("store_conf.path", store.path());
  RequireField(conf.text_size() <= 2, "table_conf.text",
               "a tokenizer reads one text or a pair, and there are {}", conf.text_size());
  const std::string ending = Lowered(io::Path(store.path()).extension());
  Require(!io::IsFolder(store.path()),
          "{}: the model reads a table, or a .txt file with a text on each line", store.path());
  io::TableHints hints = HintsOf(input);
  if (hints.expected.empty()) hints.expected.assign(kUsualTexts.begin(), kUsualTexts.end());
  TypedTable table = ending == ".txt" && (!store.has_label() || conf.target().empty())
                         ? TypedTable(ReadLines(input))
                         : TypedTable::Open(input, hints);
  if (conf.text().empty()) ChooseTexts(table.cells(), conf);
  if (store.has_label() && conf.target().empty()) ChooseTargets(table.cells(), store, conf);
  // A published model does not know what the column of its one number is called.
  if (conf.target_size() == 1 && conf.target_scale_size() == 1)
    conf.mutable_target_scale(0)->set_name(conf.target(0));
  return table;
}

TokenizedTexts TokenizeRows(const LayerProto& input, const Tokenizer& tokenizer, TypedTable& table,
                            size_t first, size_t end, int threads) {
  constexpr size_t kRowsAtOnce = 4096;
  std::vector<const Column*> columns;
  for (const std::string& name : input.table_conf().text()) columns.push_back(&table[name]);
  TokenizedTexts texts;
  for (std::vector<ModelInput> part; first < end; first += part.size()) {
    part.resize(std::min(end - first, kRowsAtOnce));
    ParallelFor(std::ssize(part), threads, [&](int64_t i) {
      std::optional<std::string_view> second;
      if (columns.size() > 1) second = columns.back()->NameAt(first + i);
      const std::string place = table.cells().Locate(first + i);
      part[i] = tokenizer.EncodeInput(columns.front()->NameAt(first + i), second,
                                      input.text_conf().length(), place);
      Require(!part[i].ids.empty(), "{}: its text has no tokens", place);
    });
    for (const ModelInput& each : part) {
      texts.truncated += each.truncated ? 1 : 0;
      for (const bool types : {false, true}) {
        FieldValues& field = texts.fields[types ? 1 : 0];
        io::Reserve(table.source(), field.integers, field.integers.size() + each.ids.size());
        std::ranges::copy(types ? each.types : each.ids, std::back_inserter(field.integers));
        field.lengths.push_back(std::ssize(each.ids));
      }
    }
  }
  return texts;
}

std::string TruncationNotice(const LayerProto& input, const TypedTable& table, int64_t truncated) {
  return fmt::format("{}: {} of its {} texts are cut off at the text_conf.length of {} tokens",
                     table.source(), truncated, table.rows(), input.text_conf().length());
}

std::shared_ptr<Dataset> OpenTextTable(LayerProto& input, TypedTable table,
                                       const Tokenizer& tokenizer) {
  return std::make_shared<TextTableDataset>(input, table, tokenizer);
}

}  // namespace singa::data
