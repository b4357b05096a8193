#pragma once

// Which files of a folder are its corpus, and what their names say.

#include <cstddef>
#include <cstdint>
#include <set>
#include <vector>

#include "io/file.h"

namespace singa::data {

enum class TextContainer : uint8_t {
  kJson,
  kTable,
  kPlain,   ///< Named as text, though it may hold JSON or a table.
  kPacked,  ///< An archive, a workbook, or another binary form of rows.
  kImage,
  kUnknown,
};

/// Goes by the file's extension.
TextContainer ContainerNamedBy(const io::Path& file);
/// Whether it is named as JSON or as a table.
bool HoldsRows(const io::Path& file);

/// Returns the files in and below a folder, sorted, and stops once it has at least `enough`. Hidden
/// files and those that editors and file managers leave behind are left out. So are jobs, runs and
/// models, and a README and a licence beside files of rows.
std::vector<io::Path> CorpusFilesIn(const io::Path& folder, size_t enough = SIZE_MAX);

/// The entries of a folder, by what the names of the files in them say that they are for.
struct CorpusParts {
  std::set<io::Path> training, validation, test;
};
CorpusParts PartsOf(const io::Path& folder, const std::vector<io::Path>& files);

/// Throws InputError if the folder has a training part beside a test or validation part, since
/// reading it whole would train on both.
void RequireOneSplit(const io::Path& folder, const std::vector<io::Path>& files);

}  // namespace singa::data
