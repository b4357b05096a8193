#include "io/formats/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/check.h"
#include "io/formats/float16.h"
#include "io/memory/memory_data.h"

namespace singa::io {
namespace {

constexpr std::string_view kMark = "\x93NUMPY";

/// What follows the key and its colon in the header's dictionary, or nothing.
std::string_view ValueOf(std::string_view dictionary, std::string_view key) {
  for (const char quote : {'\'', '"'}) {
    const size_t at = dictionary.rfind(fmt::format("{0}{1}{0}", quote, key));
    if (at == std::string_view::npos) continue;
    const size_t value = dictionary.find_first_not_of(": ", at + key.size() + 2);
    if (value != std::string_view::npos) return dictionary.substr(value);
  }
  return {};
}

/// From "(3, 4)", or Python 2's "(3L, 4L)". False if it is no tuple of sizes.
bool ParseShape(std::string_view text, std::vector<int64_t>& shape) {
  if (!text.starts_with('(')) return false;
  for (size_t at = 1; (at = text.find_first_not_of("L, ", at)) != std::string_view::npos;) {
    if (text[at] == ')') return true;
    int64_t size = -1;
    at = std::from_chars(&text[at], text.data() + text.size(), size).ptr - text.data();
    if (size < 0) return false;
    shape.push_back(size);
  }
  return false;
}

struct Half {
  uint16_t bits;
  explicit operator float() const { return FromFloat16(bits); }
};

template <typename Stored, typename Value = float>
void Convert(const std::byte* stored, size_t count, bool swapped, Value* values) {
  std::array<std::byte, sizeof(Stored)> item{};
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(item.data(), stored + i * item.size(), item.size());
    if (swapped) std::reverse(item.begin(), item.end());
    values[i] = static_cast<Value>(std::bit_cast<Stored>(item));
  }
}

template <typename Stored>
size_t ConvertIntegers(const std::byte* stored, size_t count, bool swapped, int64_t* values) {
  std::array<std::byte, sizeof(Stored)> item{};
  for (size_t i = 0; i < count; ++i) {
    std::memcpy(item.data(), stored + i * item.size(), item.size());
    if (swapped) std::reverse(item.begin(), item.end());
    const auto value = std::bit_cast<Stored>(item);
    if constexpr (std::is_integral_v<Stored>) {
      if (!std::in_range<int64_t>(value)) return i;
    } else {
      // Beyond this, neighbouring integers would have been stored as one.
      const Stored limit = std::ldexp(Stored{1}, std::numeric_limits<Stored>::digits);
      if (value != std::floor(value) || std::fabs(value) >= limit) return i;
    }
    values[i] =
        static_cast<int64_t>(value);  // NOLINT(bugprone-signed-char-misuse): it is a number.
  }
  return count;
}

const char* Describe(std::string_view code) {
  if (code.empty()) return "records with named fields";
  if (code[0] == 'O') return "pickled Python objects, which are never loaded";
  if (code[0] == 'U' || code[0] == 'S') return "text";
  return code[0] == 'c' ? "complex numbers" : "values of an unknown type";
}

/// Where each element of a row-major tensor lies in a store with these strides.
std::vector<int64_t> PlacesOf(const Shape& shape, std::span<const int64_t> strides) {
  std::vector<int64_t> places(shape.elements());
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    int64_t rest = i;
    for (size_t axis = shape.rank(); axis-- > 0; rest /= shape[axis])
      places[i] += rest % shape[axis] * strides[axis];
  }
  return places;
}

template <typename Value>
void Reorder(const std::vector<int64_t>& order, const Value* from, Value* to) {
  for (size_t i = 0; i < order.size(); ++i) to[i] = from[order[i]];
}

}  // namespace

NpyHeader NpyHeader::Parse(std::string_view start, const std::string& source) {
  Require(!start.starts_with('\x80'),
          "{}: this is a Python pickle, which is never loaded; write it with numpy.save", source);
  constexpr size_t kLengthAt = 8;
  Require(start.starts_with(kMark) && start.size() > kLengthAt,
          "{}: this is not an array in NumPy's .npy or .npz format", source);
  const int version = static_cast<uint8_t>(start[kMark.size()]);
  Require(version >= 1 && version <= 3, "{}: it has format version {}, and singa reads 1 to 3",
          source, version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), length_bytes, kLengthAt);
  NpyHeader header;
  header.size = kLengthAt + length_bytes + length;
  Require(header.size <= start.size(), "{}: the file is cut off or damaged in its header", source);

  const std::string_view dictionary = start.substr(kLengthAt + length_bytes, length);
  const std::string_view type = ValueOf(dictionary, "descr");
  const std::string_view order = ValueOf(dictionary, "fortran_order");
  header.fortran_order = order.starts_with("True");
  Require(!type.empty() && (header.fortran_order || order.starts_with("False")) &&
              ParseShape(ValueOf(dictionary, "shape"), header.shape),
          "{}: its header is malformed", source);
  if (type[0] != '[') header.type = type.substr(1, type.find(type[0], 1) - 1);
  return header;
}

NpyArray::NpyArray(ByteRange bytes, std::string source)
    : bytes_(std::move(bytes)), source_(std::move(source)) {
  TakeHeader(NpyHeader::Parse(bytes_.Read(0, NpyHeader::kMostBytes), source_));
}

NpyArray::NpyArray(const MemoryArray& array, std::string source)
    : bytes_(HoldsText(array.type) ? std::span<const std::byte>() : array.bytes()),
      source_(std::move(source)) {
  constexpr std::array kCodes = {"f4", "f8", "f2", "i1", "i2", "i4", "i8",
                                 "u1", "u2", "u4", "u8", "b1", "U",  "U"};
  TakeHeader({kCodes.at(static_cast<size_t>(array.type)), array.column_major, array.shape});
}

void NpyArray::TakeHeader(const NpyHeader& header) {
  start_ = header.size;
  SetType(header.type);
  SetShape(header.shape);
  by_columns_ = header.fortran_order && row_shape_.rank() > 0;
  if (by_columns_) {
    std::vector<int64_t> strides = {1};
    for (const int64_t size : row_shape_) strides.push_back(strides.back() * size);
    order_ = PlacesOf(row_shape_, strides);
    // On disk, each of a row's values takes a read of its own.
    constexpr uint64_t kMostHeld = uint64_t{1} << 30;
    if (!bytes_.in_memory() && bytes_.size() <= kMostHeld)
      bytes_ = ByteRange(bytes_.Read(0, kMostHeld));
  }
  if (real_) RequireFinite();
}

void NpyArray::SetType(const std::string& type) {
  struct Kind {
    std::string_view code;
    size_t size;
    Converter convert;
    IntegerConverter convert_integers = nullptr;
    WideConverter convert_wide = nullptr;
  };
  static constexpr std::array<Kind, 13> kKinds = {{
      {"b1", 1, Convert<uint8_t>, ConvertIntegers<uint8_t>},
      {"u1", 1, Convert<uint8_t>, ConvertIntegers<uint8_t>},
      {"u2", 2, Convert<uint16_t>, ConvertIntegers<uint16_t>},
      {"u4", 4, Convert<uint32_t>, ConvertIntegers<uint32_t>, Convert<uint32_t, double>},
      {"u8", 8, Convert<uint64_t>, ConvertIntegers<uint64_t>, Convert<uint64_t, double>},
      {"i1", 1, Convert<int8_t>, ConvertIntegers<int8_t>},
      {"i2", 2, Convert<int16_t>, ConvertIntegers<int16_t>},
      {"i4", 4, Convert<int32_t>, ConvertIntegers<int32_t>, Convert<int32_t, double>},
      {"i8", 8, Convert<int64_t>, ConvertIntegers<int64_t>, Convert<int64_t, double>},
      {"f2", 2, Convert<Half>},
      {"f4", 4, Convert<float>, ConvertIntegers<float>},
      {"f8", 8, Convert<double>, ConvertIntegers<double>, Convert<double, double>},
      {sizeof(long double) == 16 ? "f16" : "f8", sizeof(long double), Convert<long double>},
  }};
  const std::string_view code =
      std::string_view(type).substr(std::min(type.size(), type.find_first_not_of("<>|=")));
  const auto* const kind = std::ranges::find(kKinds, code, &Kind::code);
  Require(kind != kKinds.end(),
          "{}: it holds {}; save an array of real numbers, integers or booleans, as with "
          "astype(\"float32\")",
          source_, Describe(code));
  item_size_ = kind->size;
  convert_ = kind->convert;
  convert_integers_ = kind->convert_integers;
  convert_wide_ = kind->convert_wide;
  real_ = code[0] == 'f';
  swapped_ = type[0] == '>';
  dtype_ = code == "u1" || code == "b1" ? DType::kUInt8 : DType::kFloat32;
}

void NpyArray::SetShape(const std::vector<int64_t>& shape) {
  Require(!shape.empty() && shape.size() <= Shape::kMaxRank,
          "{}: it has {} axes, and must have from 1 to {}, of which the first counts the samples",
          source_, shape.size(), Shape::kMaxRank);
  Require(std::ranges::count(shape, 0) == 0, "{}: the array is empty", source_);
  uint64_t needed = item_size_;
  for (const int64_t size : shape)
    Require(!__builtin_mul_overflow(needed, size, &needed), "{}: its shape is impossible", source_);
  rows_ = shape[0];
  const uint64_t found = bytes_.size() - start_;
  Require(found >= needed, "{}: the file is cut off in row {} of {}", source_,
          found / (needed / rows_) + 1, rows_);
  Require(found == needed,
          "{}: {} bytes follow its last row; if those are more arrays, write them with numpy.savez",
          source_, found - needed);
  for (const int64_t size : std::span(shape).subspan(1)) row_shape_.push_back(size);
}

void NpyArray::RequireFinite() const {
  constexpr int64_t kChunk = 1 << 16;
  const int64_t width = row_shape_.elements();
  std::vector<float> values;
  for (int64_t first = 0; first < rows_ * width; first += kChunk) {
    const std::string stored = bytes_.Read(start_ + first * item_size_, kChunk * item_size_);
    values.resize(stored.size() / item_size_);
    convert_(reinterpret_cast<const std::byte*>(stored.data()), values.size(), swapped_,
             values.data());
    const auto bad = std::ranges::find_if(values, [](float x) { return !std::isfinite(x); });
    if (bad == values.end()) continue;
    const int64_t place = first + (bad - values.begin());
    Fail("{}: row {} holds {}, and every value must be finite as a float32", source_,
         (by_columns_ ? place % rows_ : place / width) + 1, *bad);
  }
}

void NpyArray::RequireFloatsSuffice() const {
  constexpr int64_t kChunk = 1 << 16;
  constexpr int64_t kWidestTable = 1 << 14;
  constexpr double kLeastRange = 0x1p-17;  // Of the magnitude. It has about a hundred floats.
  const int64_t width = row_shape_.elements();
  if (convert_wide_ == nullptr || row_shape_.rank() > 1 || width > kWidestTable) return;
  struct Range {
    double low = INFINITY, high = -INFINITY;
    bool rounded = false;
  };
  std::vector<Range> ranges(width);
  std::vector<double> values;
  for (int64_t place = 0; place < rows_ * width;) {
    const std::string stored = bytes_.Read(start_ + place * item_size_, kChunk * item_size_);
    values.resize(stored.size() / item_size_);
    convert_wide_(reinterpret_cast<const std::byte*>(stored.data()), values.size(), swapped_,
                  values.data());
    for (const double value : values) {
      Range& range = ranges[by_columns_ ? place++ / rows_ : place++ % width];
      range = {std::min(range.low, value), std::max(range.high, value),
               range.rounded || static_cast<float>(value) != value};
    }
  }
  for (size_t column = 0; column < ranges.size(); ++column) {
    const auto [low, high, rounded] = ranges[column];
    // A constant may differ in its last digits only by the noise of computing it.
    const double size = std::fabs(high);
    Require(!rounded || high - low <= 1e-12 * size || high - low >= kLeastRange * size,
            "{}: column {} has values from {} to {}, which float32 cannot tell apart; subtract "
            "their mean before you save them, or save a table",
            source_, column + 1, low, high);
  }
}

void NpyArray::MoveLastAxisFirst() {
  const int64_t last = row_shape_[row_shape_.rank() - 1];
  const std::array<int64_t, 2> strides = {1, last};
  std::vector<int64_t> order = PlacesOf({last, row_shape_.elements() / last}, strides);
  if (!order_.empty()) {
    for (int64_t& place : order) place = order_[place];
  }
  order_ = std::move(order);
  Shape shape = {last};
  for (size_t axis = 0; axis + 1 < row_shape_.rank(); ++axis) shape.push_back(row_shape_[axis]);
  row_shape_ = shape;
}

void NpyArray::ReadRow(int64_t row, std::span<std::byte> values) const {
  thread_local std::vector<std::byte> stored;
  thread_local std::vector<float> converted;
  const size_t width = row_shape_.elements();
  stored.resize(width * item_size_);
  if (by_columns_) {
    for (size_t i = 0; i < width; ++i) {
      bytes_.ReadAt(start_ + (i * rows_ + row) * item_size_,
                    std::span(stored).subspan(i * item_size_, item_size_));
    }
  } else {
    bytes_.ReadAt(start_ + row * stored.size(), stored);
  }
  auto* const floats = reinterpret_cast<float*>(values.data());
  if (dtype_ == DType::kUInt8 && order_.empty()) {
    std::memcpy(values.data(), stored.data(), width);
  } else if (dtype_ == DType::kUInt8) {
    Reorder(order_, stored.data(), values.data());
  } else if (order_.empty()) {
    convert_(stored.data(), width, swapped_, floats);
  } else {
    converted.resize(width);
    convert_(stored.data(), width, swapped_, converted.data());
    Reorder(order_, converted.data(), floats);
  }
}

template <typename Value>
std::vector<Value> NpyArray::Ordered(std::vector<Value> values) const {
  if (order_.empty()) return values;
  const size_t width = order_.size();
  std::vector<Value> ordered(values.size());
  for (size_t i = 0; i < ordered.size(); ++i) {
    const size_t row = i / width;
    const size_t place = order_[i % width];
    ordered[i] = values[by_columns_ ? place * rows_ + row : row * width + place];
  }
  return ordered;
}

std::vector<float> NpyArray::ToFloats() const {
  const std::string stored = bytes_.Read(start_, UINT64_MAX);
  std::vector<float> values(stored.size() / item_size_);
  convert_(reinterpret_cast<const std::byte*>(stored.data()), values.size(), swapped_,
           values.data());
  return Ordered(std::move(values));
}

std::vector<int64_t> NpyArray::ToIntegers() const {
  Require(convert_integers_ != nullptr,
          "{}: its type cannot hold ids; save it with astype(\"int64\")", source_);
  const std::string stored = bytes_.Read(start_, UINT64_MAX);
  std::vector<int64_t> values(stored.size() / item_size_);
  const auto fit = static_cast<int64_t>(convert_integers_(
      reinterpret_cast<const std::byte*>(stored.data()), values.size(), swapped_, values.data()));
  Require(fit == std::ssize(values),
          "{}: row {} has a value that is no exact integer; save ids with astype(\"int64\")",
          source_, (by_columns_ ? fit % rows_ : fit / row_shape_.elements()) + 1);
  return Ordered(std::move(values));
}

}  // namespace singa::io
