#include "io/table/table_reader.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/text.h"
#include "io/file_tree.h"
#include "io/memory/memory_rows.h"
#include "io/table/csv_reader.h"
#include "io/table/json_reader.h"
#include "io/table/workbook.h"

namespace singa::io {
namespace {

Path WithoutCompression(const Path& file) {
  const std::string ending = Lowered(file.extension());
  return ending == ".gz" || ending == ".zip" ? file.stem() : file.filename();
}

void RequireReadableFormat(const Path& path, std::string_view start) {
  using namespace std::string_view_literals;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kFormats = {{
      {"\xD0\xCF\x11\xE0", "an .xls workbook, or one with a password"},
      {"PAR1", "a Parquet file"},
      {"ARROW1", "an Arrow file"},
      {"SQLite format 3", "a database"},
      {"\xFD\x37zXZ\0"sv, "compressed by xz"},
      {"BZh91AY", "compressed by bzip2"},
      {"\x28\xB5\x2F\xFD", "compressed by zstd"},
  }};
  for (const auto& [mark, format] : kFormats) {
    Require(!start.starts_with(mark), "{}: this is {}; save the table as CSV, .csv.gz or .xlsx",
            path.string(), format);
  }
}

/// Returns the one table of an archive.
Path TableInArchive(const FileTree& tree, const Path& archive) {
  std::vector<std::string> tables;
  for (const Path& entry : tree.EntriesOf(archive)) {
    if (IsNamedAsTable(entry) && tree.IsFile(entry)) tables.push_back(entry);
  }
  Require(!tables.empty(), "{}: this archive has no table", archive.string());
  Require(tables.size() == 1, "{}: it has several tables; name one of {}", archive.string(),
          ListSome(tables));
  return tables.front();
}

std::unique_ptr<TextStream> OpenText(const Path& path, const std::string& encoding) {
  if (ZipAround(path).empty()) return std::make_unique<TextStream>(path, encoding);
  const FileTree tree;
  const Path member = tree.IsFolder(path) ? TableInArchive(tree, path) : path;
  return TextStream::Holding(path.native(),
                             DecodeText(tree.Read(member, UINT64_MAX), member, encoding));
}

bool HoldsJson(TextStream& stream) {
  std::string start(stream.Peek(256));
  std::erase_if(start, [](unsigned char c) { return c <= ' '; });
  return start.starts_with("{\"") || start.starts_with("[{");
}

}  // namespace

std::unique_ptr<TableReader> TableReader::Open(const Path& path, const TableHints& hints) {
  Require(hints.separator.size() <= 1, "{}: the separator \"{}\" is not one character",
          path.string(), hints.separator);
  if (HasRowsInMemory(path)) return OpenMemoryTable(FindInMemory(path), hints);
  std::error_code ignored;
  // A pipe can be opened only once.
  const bool plain = std::filesystem::is_regular_file(path, ignored) && ZipAround(path).empty();
  const std::string start = plain ? StartOf(path) : "";
  RequireReadableFormat(path, start);
  if (start.starts_with("PK\x03\x04")) return OpenWorkbook(path, hints);
  std::unique_ptr<TextStream> stream = OpenText(path, hints.encoding);
  const std::string ending = Lowered(WithoutCompression(path).extension());
  return ending == ".jsonl" || ending == ".ndjson" || HoldsJson(*stream)
             ? OpenJsonTable(std::move(stream), hints)
             : OpenCsvTable(std::move(stream), hints);
}

Table ReadTable(const Path& path, const TableHints& hints) {
  Table table = TableReader::Open(path, hints)->Read(SIZE_MAX);
  Require(table.rows() > 0, "{}: the table has a header, and no rows", table.source());
  return table;
}

bool IsNamedAsTable(const Path& file) {
  constexpr std::array<std::string_view, 7> kEndings = {".csv",   ".tsv",    ".xlsx", ".xlsm",
                                                        ".jsonl", ".ndjson", ".json"};
  const std::string name = file.filename();
  return !name.starts_with('.') && !name.starts_with("~$") &&
         std::ranges::count(kEndings, Lowered(WithoutCompression(file).extension())) > 0;
}

std::string StemOfTable(const Path& file) { return WithoutCompression(file).stem(); }

}  // namespace singa::io
