#pragma once

// The rows of a table as a model's samples. Every failure is an InputError.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/table/row_encoder.h"
#include "data/table/typed_table.h"
#include "predict/sample_reader.h"

namespace singa {

/// Some rows of a file could not be read, and all others have been predicted.
class BadRowsError : public InputError {
 public:
  using InputError::InputError;
};

/// What a model knows of its table's columns. It never changes, so threads may share it.
class RowReader {
 public:
  using OnBatch = std::function<void(const FieldValues&, std::span<Prediction>)>;

  /// `input` is the model's, and must outlive this. It need not have any feature.
  RowReader(const LayerProto& input, SampleReader::Options options);

  int64_t width() const { return encoder_->layout().width(); }
  std::vector<float> Encode(std::span<const TableRow> rows) const;
  /// A shortcut for a few rows. Returns nothing if a column is absent, or a cell is bad or could be
  /// read in two ways, as ReadFile then decides by all the cells or says what is wrong.
  std::optional<std::vector<float>> TryEncode(const io::Table& table) const;
  /// Reads a file part by part. After its last row it throws if any could not be read.
  void ReadFile(const io::Path& file, std::span<const std::string> keep,
                const OnBatch& on_batch) const;

 private:
  friend class FileRows;

  /// Returns false if the cell is not of that form.
  bool EncodeCell(size_t source, std::string_view cell, const data::CellForm& form,
                  std::span<float> sample, data::DriftMonitor& monitor) const;

  const LayerProto& input_;
  const SampleReader::Options options_;
  std::shared_ptr<const data::RowEncoder> encoder_;
  std::vector<data::CellForm> forms_;  // For each of the encoder's sources.
  std::vector<size_t> by_name_;        // The sources, in the order of a TableRow.
};

/// The rows of one file, of which it holds a part at a time. For one thread.
class FileRows {
 public:
  /// Both must outlive it.
  FileRows(const RowReader& reader, std::span<const std::string> keep)
      : reader_(reader), keep_(keep), monitor_(*reader.encoder_) {}

  /// Makes the table's rows the current ones, and parses their features.
  void Take(data::TypedTable& table);
  /// These two take the number of a current row. The prediction has no values yet.
  Prediction PredictionOf(size_t row) const;
  void AppendSample(size_t row, std::vector<float>& samples) const;
  /// Gives the notices, and throws BadRowsError if any row could not be read.
  void Finish() const;

 private:
  void Say(const std::string& notice) const;

  const RowReader& reader_;
  std::span<const std::string> keep_;
  data::DriftMonitor monitor_;
  std::string source_;
  int64_t rows_before_ = 0, rows_ = 0;
  std::unique_ptr<data::EncodedRows> encoded_;
  std::vector<std::vector<std::string>> kept_;  // By their columns.
  std::map<size_t, std::string> errors_;
  int64_t failed_ = 0;
  std::vector<std::string> first_errors_;
};

/// Returns the row's cell in the column of that name, in any spelling. `number` is the row's.
const std::string& CellOf(const TableRow& row, const std::string& name, size_t number);

}  // namespace singa
