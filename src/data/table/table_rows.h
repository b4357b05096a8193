#pragma once

// Data sets whose samples are the rows of a table. Each writes what it fits into the input, and
// every failure is an InputError.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/table/row_encoder.h"
#include "data/table/typed_table.h"

namespace singa::data {

/// For an input without a tokenizer.
std::shared_ptr<Dataset> OpenTable(LayerProto& input, TypedTable table);

/// Has the labels of the rows, and what is needed to split them.
class TableRows : public Dataset {
 public:
  std::string Locate(int64_t index) const final;

 protected:
  /// Takes the rows without a label out of the table. It encodes their columns, unless the input
  /// reads only the tokens of its texts, which it leaves parsed.
  TableRows(LayerProto& input, TypedTable& table);

  std::unique_ptr<EncodedRows> columns_;

 private:
  std::vector<uint64_t> HashContents() const final { return hashes_; }

  std::vector<int64_t> lines_;
  std::vector<uint64_t> hashes_;
};

/// Returns the columns that the input has fitted, or else those of `candidates` that it neither
/// predicts nor ignores. They are sorted, so that their order in the file changes nothing.
std::vector<std::string> FeatureColumnsOf(const io::Table& table, const LayerProto& input,
                                          std::span<const std::string> candidates);

/// Fits those parsed columns on the `trained` rows unless the input has its features, and encodes
/// them. It describes them in `info`.
std::unique_ptr<EncodedRows> FitAndEncode(TypedTable& table, std::span<const std::string> names,
                                          const std::vector<bool>& trained, LayerProto& input,
                                          Dataset::Info& info);

/// For a data set of pictures whose list has those other columns, and its samples on those lines.
/// It completes `info`, which is that data set's, and returns the field "columns" if there is one.
std::unique_ptr<EncodedRows> ReadColumnsBeside(const Dataset& pictures, Dataset::Info& info,
                                               std::span<const int64_t> lines,
                                               std::span<const std::string> others,
                                               LayerProto& input);

}  // namespace singa::data
