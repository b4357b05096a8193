#include "io/row_writer.h"

namespace singa::io {
namespace {

Path Emptied(const Path& path) {
  std::error_code ignored;
  if (path.has_parent_path()) MakeFolder(path.parent_path());
  // A pipe or a device stays what it is.
  if (std::filesystem::is_regular_file(path, ignored)) WriteUsersFile(path, "");
  return path;
}

void AddWithLength(std::string_view field, std::string& bytes) {
  const uint64_t size = field.size();
  bytes.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(field);
}

}  // namespace

RowWriter::RowWriter(const Path& path, Format format) : format_(format), file_(Emptied(path)) {}

void RowWriter::Append(std::span<const std::string> rows) {
  std::string bytes;
  for (const std::string& row : rows) {
    if (format_ == Format::kKvFile) {
      AddWithLength(std::to_string(end_.rows++), bytes);
      AddWithLength(row, bytes);
    } else {
      bytes.append(row).append(format_ == Format::kLines ? "\n" : "");
    }
  }
  file_.Append(bytes);
  end_.bytes += bytes.size();
}

void RowWriter::Rewind() {
  if (file_.Shorten(end_.bytes - mark_.bytes)) end_ = mark_;
}

}  // namespace singa::io
