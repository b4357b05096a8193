#pragma once

// A program's tables and arrays, under paths that stand wherever those of data files do. So a job,
// a test and a prediction read them with the code that reads files.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "io/file.h"

namespace singa::io {

enum class ValueType : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kBool,
  kText,        ///< A pointer to a text that ends in a zero byte, or null for a missing one.
  kPackedText,  ///< The texts follow each other, and each ends in a zero byte.
};

constexpr bool HoldsText(ValueType type) { return type >= ValueType::kText; }
/// Of a type other than kPackedText.
size_t SizeOf(ValueType type);

struct MemoryColumn {
  std::string name;
  ValueType type;
  const std::byte* values;
  int64_t stride;  ///< The bytes from one row's value to the next.
};

struct MemoryTable {
  std::vector<MemoryColumn> columns;
  int64_t rows = 0;
};

/// Rows as JSON objects, one after another or in an array.
struct MemoryJson {
  std::string_view text;
};

/// Dense values whose first axis counts the samples.
struct MemoryArray {
  std::string name;
  ValueType type;
  const std::byte* values;
  std::vector<int64_t> shape;
  bool column_major = false;

  /// It must not hold texts.
  std::span<const std::byte> bytes() const;
  /// It must hold texts.
  std::vector<std::string_view> Texts() const;
};

/// As those of an .npz file.
using MemoryArrays = std::vector<MemoryArray>;

/// It only points to its values, which must outlive it. Threads may share it.
struct MemoryData {
  std::variant<MemoryTable, MemoryJson, MemoryArrays> content;
  /// Whether each row needs a result, even one that looks like a row of totals.
  bool keeps_all_rows = false;

  bool has_rows() const { return !std::holds_alternative<MemoryArrays>(content); }
  /// What messages call it.
  const char* source() const { return has_rows() ? "the table" : "the arrays"; }
};

/// Gives data a path for as long as it lives. No two in a process get the same.
class MemoryPath {
 public:
  enum class Naming : bool {
    kByNumber,
    /// By a digest too, so that a run folder can record the path: no other data ever has it, even
    /// in another process.
    kByContent,
  };

  MemoryPath(MemoryData data, Naming naming);
  MemoryPath(const MemoryPath&) = delete;
  MemoryPath& operator=(const MemoryPath&) = delete;
  ~MemoryPath();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

/// Returns whether the path has the form of a MemoryPath's, such as "memory:table#3".
bool IsMemoryPath(const Path& path);
/// Returns null unless a MemoryPath has that path.
std::shared_ptr<const MemoryData> FindInMemory(const Path& path);
/// Returns whether a MemoryPath of a table or of JSON has that path.
bool HasRowsInMemory(const Path& path);
/// Throws InputError, saying what to do, if the path is a MemoryPath's that has ended, or whose
/// data no longer has its digest.
void RequireStillInMemory(const Path& path);
/// Returns a MemoryPath's path without its number, which is the same for equal data.
std::string ContentNameOf(const Path& path);

/// Returns the path from the root, unless it is a MemoryPath's.
Path AbsoluteDataPath(const Path& path);

}  // namespace singa::io
