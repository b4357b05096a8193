#pragma once

// NumPy's .npy format, versions 1 to 3: a mark, a Python dictionary that gives the element type,
// the order and the shape, and then the values. Every failure is an InputError that names the
// array.

#include <string>
#include <string_view>
#include <vector>

#include "io/byte_range.h"
#include "singa/core/tensor.h"

namespace singa::io {

struct MemoryArray;

struct NpyHeader {
  /// No header of an array that can be read ends later.
  static constexpr uint64_t kMostBytes = uint64_t{1} << 17;

  /// From the first bytes of a file, whatever its element type.
  static NpyHeader Parse(std::string_view start, const std::string& source);

  std::string type;  ///< As in "<f4", or empty for records with named fields.
  bool fortran_order = false;
  std::vector<int64_t> shape;
  uint64_t size = 0;  ///< The bytes before the values.
};

/// An array of real numbers, integers or booleans, which is read by the rows of its first axis.
/// Threads may share it.
class NpyArray {
 public:
  /// Checks the header, and that every value is finite as a float.
  NpyArray(ByteRange bytes, std::string source);
  /// The same for a program's array, which must outlive it.
  NpyArray(const MemoryArray& array, std::string source);

  const std::string& source() const { return source_; }
  int64_t rows() const { return rows_; }
  const Shape& row_shape() const { return row_shape_; }
  /// kUInt8 for unsigned bytes and booleans. Every other type becomes kFloat32.
  DType dtype() const { return dtype_; }

  /// Throws if a column varies too little to survive as float32, as seconds since 1970 may.
  void RequireFloatsSuffice() const;
  /// Makes a row's last axis its first, as from [H, W, C] to [C, H, W].
  void MoveLastAxisFirst();
  /// Fills `values` with that row, in row-major order and as dtype().
  void ReadRow(int64_t row, std::span<std::byte> values) const;
  /// All rows.
  std::vector<float> ToFloats() const;
  /// The same without rounding. Throws InputError for a value that is no int64.
  std::vector<int64_t> ToIntegers() const;

 private:
  /// Turns `count` stored values into floats.
  using Converter = void (*)(const std::byte* stored, size_t count, bool swapped, float* values);

  using WideConverter = void (*)(const std::byte* stored, size_t count, bool swapped,
                                 double* values);
  /// The same for integers. Returns how many fit.
  using IntegerConverter = size_t (*)(const std::byte* stored, size_t count, bool swapped,
                                      int64_t* values);

  /// Puts all the values, as they are stored, into row-major order.
  template <typename Value>
  std::vector<Value> Ordered(std::vector<Value> values) const;
  void TakeHeader(const NpyHeader& header);
  void SetType(const std::string& type);
  void SetShape(const std::vector<int64_t>& shape);
  void RequireFinite() const;

  ByteRange bytes_;
  std::string source_;
  uint64_t start_ = 0;
  int64_t rows_ = 0;
  Shape row_shape_;
  DType dtype_ = DType::kFloat32;
  size_t item_size_ = 0;
  bool real_ = false;
  bool swapped_ = false;
  bool by_columns_ = false;  // Whether the values of a row lie `rows_` apart.
  Converter convert_ = nullptr;
  IntegerConverter convert_integers_ = nullptr;
  WideConverter convert_wide_ = nullptr;  // Null for a type that a float holds.
  std::vector<int64_t> order_;  // Which of a row's stored values each is. Empty if that is itself.
};

}  // namespace singa::io
