#pragma once

// What the files of fuzz targets share.

#include <stdexcept>
#include <vector>

#include "fuzz/targets.h"

namespace singa::test {

std::vector<FuzzTarget> TextTargets();
std::vector<FuzzTarget> TableTargets();
std::vector<FuzzTarget> ModelTargets();
std::vector<FuzzTarget> HubTargets();

/// Reads a job, and requires that its resolved form is read too.
void ParseJob(const std::string& text);

/// Reports a broken invariant.
inline void Expect(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

inline fs::path Saved(const std::string& bytes, const fs::path& path = "input") {
  WriteFile(path, bytes);
  return path;
}

/// Cuts an input at its form feeds, into exactly `count` parts.
inline Strings PartsOf(const std::string& input, size_t count) {
  Strings parts = Split(input, '\f');
  parts.resize(count);
  return parts;
}

inline fs::path FuzzFixture(const std::string& name) {
  return fs::path(SINGA_SOURCE_DIR) / "test/fixtures" / name;
}

}  // namespace singa::test
