#include "io/table/workbook.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "io/formats/zip.h"
#include "io/memory_budget.h"
#include "io/table/cell_text.h"
#include "io/table/csv_reader.h"
#include "io/table/worksheet.h"

namespace singa::io {
namespace {

using Format = WorkbookParts::Shown;

/// What is kept of the parts that list sheets and styles grows with their size.
constexpr uint64_t kLargestListPart = uint64_t{64} << 20;
constexpr size_t kMostSheets = 10'000;

/// Reads the workbook's own part and its relationships.
struct SheetList final : XmlHandler {
  struct Sheet {
    std::string name, id;
    bool visible;
  };

  std::vector<Sheet> sheets;
  std::map<std::string, std::string> members;  ///< By the ids of the sheets.
  bool counts_from_1904 = false;

  void Open(std::string_view name, const Attributes& attributes) override {
    if (name == "sheet") {
      sheets.push_back({std::string(attributes["name"]), std::string(attributes["id"]),
                        attributes["state"].empty() || attributes["state"] == "visible"});
    } else if (name == "Relationship") {
      members.emplace(attributes["Id"],
                      (Path("xl") / attributes["Target"]).lexically_normal().relative_path());
    } else if (name == "workbookPr") {
      counts_from_1904 = attributes["date1904"] == "1" || attributes["date1904"] == "true";
    }
  }
};

class SharedStrings final : public XmlHandler {
 public:
  SharedStrings(std::vector<std::string>& strings, const std::string& source)
      : strings_(strings), source_(source) {}

  void Open(std::string_view name, const Attributes& /*attributes*/) override {
    if (name == "si") {
      Reserve(source_, strings_, strings_.size() + 1);
      strings_.emplace_back();
    }
    in_phonetics_ = in_phonetics_ || name == "rPh";
    in_text_ = name == "t" && !in_phonetics_ && !strings_.empty();
  }
  void Text(std::string_view piece) override {
    if (!in_text_) return;
    budget_.Spend(source_, piece.size());
    strings_.back() += piece;
  }
  void Close(std::string_view name) override {
    in_text_ = false;
    in_phonetics_ = in_phonetics_ && name != "rPh";
  }

 private:
  std::vector<std::string>& strings_;
  const std::string& source_;
  GrowthBudget budget_;
  bool in_text_ = false, in_phonetics_ = false;
};

/// `code` is such as "dd.mm.yyyy" or "0.0%". Its quoted and bracketed parts are only decoration.
Format FormatOfCode(std::string_view code) {
  std::string symbols;
  for (size_t at = 0; at < code.size(); ++at) {
    if (code[at] == '"' || code[at] == '[') {
      at = std::min(code.find(code[at] == '"' ? '"' : ']', at + 1), code.size());
    } else if (code[at] == '\\' || code[at] == '_' || code[at] == '*') {
      ++at;
    } else {
      symbols += code[at];
    }
  }
  symbols = Lowered(symbols);
  if (symbols.find_first_of("dy") != std::string::npos) return Format::kDate;
  if (symbols.find_first_of("hs") != std::string::npos) return Format::kClock;
  if (symbols.find('m') != std::string::npos) return Format::kDate;
  return symbols.find('%') != std::string::npos ? Format::kPercent : Format::kNumber;
}

class Styles final : public XmlHandler {
 public:
  explicit Styles(std::vector<Format>& styles) : styles_(styles) {
    const auto build_in = [&](int first, int last, Format format) {
      for (int id = first; id <= last; ++id) formats_[std::to_string(id)] = format;
    };
    build_in(9, 10, Format::kPercent);
    build_in(14, 36, Format::kDate);
    build_in(50, 58, Format::kDate);
    build_in(18, 21, Format::kClock);
    build_in(45, 47, Format::kClock);
  }

  void Open(std::string_view name, const Attributes& attributes) override {
    const std::string id(attributes["numFmtId"]);
    if (name == "numFmt") formats_[id] = FormatOfCode(attributes["formatCode"]);
    if (name == "xf" && in_cells_) styles_.push_back(formats_[id]);
    in_cells_ = in_cells_ || name == "cellXfs";
  }
  void Close(std::string_view name) override { in_cells_ = in_cells_ && name != "cellXfs"; }

 private:
  std::vector<Format>& styles_;
  std::map<std::string, Format> formats_;
  bool in_cells_ = false;
};

class Workbook {
 public:
  explicit Workbook(const Path& path)
      : source_(path), archive_(std::make_shared<const InputFile>(path)) {
    Require(Parse("xl/workbook.xml", list_, kLargestListPart) &&
                Parse("xl/_rels/workbook.xml.rels", list_, kLargestListPart),
            "{}: this is an archive, and no .xlsx workbook; save the table as CSV or .xlsx",
            source_);
    Require(list_.sheets.size() <= kMostSheets, "{}: it has more than {} sheets", source_,
            kMostSheets);
    parts_.counts_from_1904 = list_.counts_from_1904;
    SharedStrings strings(parts_.strings, source_);
    Parse("xl/sharedStrings.xml", strings);
    Styles styles(parts_.styles);
    Parse("xl/styles.xml", styles, kLargestListPart);
  }

  std::unique_ptr<TableReader> Open(TableHints hints) {
    hints.separator = ",";
    const auto open = [&](std::unique_ptr<TextStream> text) {
      return OpenCsvTable(std::move(text), hints, ShortRows::kArePadded);
    };
    std::vector<std::string> names;
    std::vector<std::string> best;
    std::string best_text;
    int64_t most = 0;
    for (const SheetList::Sheet& sheet : list_.sheets) {
      names.push_back(sheet.name);
      if (hints.sheet.empty() ? !sheet.visible : HeaderKey(sheet.name) != HeaderKey(hints.sheet))
        continue;
      std::string text = TextOf(sheet);
      const int64_t found =
          text.find_first_not_of('\n') == std::string::npos ? -1 : CountFound(text, hints);
      if (found > most) best.clear();
      if (found < most) continue;
      most = found;
      best.push_back(sheet.name);
      best_text = std::move(text);
    }
    Require(!best.empty() || hints.sheet.empty(), "{}: no sheet \"{}\" has cells; {}", source_,
            hints.sheet, Suggest(hints.sheet, names));
    Require(best.size() <= 1,
            "{}: the table could be on any of the sheets {}; name one with --sheet "
            "(table_conf.sheet in a job)",
            source_, ListSome(best));
    return open(TextStream::Holding(source_, std::move(best_text)));
  }

 private:
  /// Returns false if the archive has no such member.
  bool Parse(const std::string& name, XmlHandler& handler, uint64_t most_bytes = UINT64_MAX) const {
    const auto member = std::ranges::find(archive_.members(), name, &ZipFile::Member::name);
    if (member == archive_.members().end()) return false;
    Require(member->size <= most_bytes, "{}: its {} is larger than {}", source_, name,
            FormatBytes(most_bytes));
    archive_.Stream(*member,
                    [&](const ZipFile::Reader& read) { ParseXml(read, source_, handler); });
    return true;
  }

  std::string TextOf(const SheetList::Sheet& sheet) {
    WorksheetToCsv csv(parts_, source_);
    const std::string& member = list_.members[sheet.id];
    // Sheets that shared a part could have it unpacked thousands of times.
    Require(read_.insert(member).second && Parse(member, csv),
            "{}: it is damaged: the sheet \"{}\" is lost", source_, sheet.name);
    return std::move(csv).Take();
  }

  /// Returns how many of the expected columns a sheet has.
  int64_t CountFound(std::string_view text, const TableHints& hints) const {
    try {
      const Table table =
          OpenCsvTable(std::make_unique<TextStream>(source_, text, 1), hints, ShortRows::kArePadded)
              ->Read(0);
      return std::ranges::count_if(
          hints.expected, [&](const std::string& name) { return table.Find(name).has_value(); });
    } catch (const InputError&) {
      return 0;  // If it is chosen all the same, opening it says why.
    }
  }

  std::string source_;
  ZipFile archive_;
  SheetList list_;
  WorkbookParts parts_;
  std::set<std::string> read_;  // The members that have been read as sheets.
};

}  // namespace

std::unique_ptr<TableReader> OpenWorkbook(const Path& path, const TableHints& hints) {
  return Workbook(path).Open(hints);
}

}  // namespace singa::io
