#pragma once

// How the values of a table's columns become samples, by the features that have been fitted.

#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "data/table/column.h"
#include "data/table/row_layout.h"

namespace singa::data {

/// A value first becomes a code, which is one float, and that is then written into a sample. It
/// never changes, so threads may share it.
class RowEncoder {
 public:
  /// A column of the file, with its features.
  struct Source {
    std::string name;
    std::vector<const ColumnProto*> features;
    size_t first = 0;  ///< The number of the first of those.

    const ColumnProto& form() const { return *features.front(); }
    bool has_names() const { return !form().has_part() && !IsNumber(form()); }
  };

  /// The code of a category that training has not seen. That of a missing value is NaN.
  static constexpr float kUnseen = -1;

  explicit RowEncoder(TableProto conf);
  RowEncoder(const RowEncoder&) = delete;
  RowEncoder& operator=(const RowEncoder&) = delete;

  const TableProto& conf() const { return conf_; }
  const RowLayout& layout() const { return layout_; }
  const MissingWords& missing() const { return missing_; }
  const std::vector<Source>& sources() const { return sources_; }

  float CodeOf(size_t feature, double value) const;
  float CodeOf(size_t feature, std::string_view name) const;
  /// These two write into a sample that has zeros there.
  void Write(size_t feature, float code, std::span<float> sample) const;
  void WriteWords(size_t feature, std::string_view text, std::span<float> sample) const;

 private:
  const TableProto conf_;
  const RowLayout layout_;
  const MissingWords missing_;
  std::vector<Source> sources_;
  std::vector<std::unique_ptr<const NameIndex>> categories_;  // Null for other features.
};

/// Notices how the cells of a file differ from training's. For one thread.
class DriftMonitor {
 public:
  /// `encoder` must outlive it.
  explicit DriftMonitor(const RowEncoder& encoder) : encoder_(encoder) {}

  void SeeValue(size_t source, double value);
  /// Passes over the `unseen` rows.
  void SeeValues(size_t source, std::span<const double> values, const std::set<size_t>& unseen);
  void SeeName(size_t source, std::string_view name, float code);
  /// Has the next EncodedRows leave that row out, as it has an error of its own.
  void PassOver(size_t row) { passed_over_.insert(row); }
  std::set<size_t> TakePassedOver() { return std::exchange(passed_over_, {}); }
  void CountRows(int64_t rows) { rows_ += rows; }
  int64_t missing(size_t source) const;
  std::vector<std::string> Notices(const std::string& file) const;

 private:
  struct Drift {
    int64_t missing = 0, unseen = 0, far = 0;
    double furthest = 0;  ///< In deviations.
    std::string example = {};
  };

  const RowEncoder& encoder_;
  int64_t rows_ = 0;
  std::set<size_t> passed_over_;
  std::map<size_t, Drift> drifts_;  // Only of the sources that have any.
};

/// The codes of some rows, which take one float for each feature however wide the samples are.
class EncodedRows {
 public:
  /// Takes a column of so many rows for each of the encoder's sources, and frees their values.
  EncodedRows(std::shared_ptr<const RowEncoder> encoder, std::span<Column* const> columns,
              size_t rows, DriftMonitor& monitor, int threads = 1);

  const RowEncoder& encoder() const { return *encoder_; }
  /// Fills the sample, but for a forecast's window.
  void Read(size_t row, std::span<float> sample) const;

 private:
  /// The counts of words that are not 0, for each different text.
  struct Words {
    std::vector<std::pair<uint32_t, float>> counts;
    std::vector<size_t> starts = {0};
    std::vector<uint32_t> texts;  ///< For each row. That of an empty cell is the last.
  };

  void AddWords(size_t feature, const Column& column);

  std::shared_ptr<const RowEncoder> encoder_;
  std::vector<std::vector<float>> codes_;  // By their features. Empty for words.
  std::map<size_t, Words> words_;
};

}  // namespace singa::data
