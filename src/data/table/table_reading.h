#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/table/columns.h"

namespace singa::data {

/// Returns the names that the input expects in its table's header.
std::vector<std::string> ColumnsNamedBy(const LayerProto& input);

/// A table with what a kTableInput says of it. Every failure is an InputError.
class TableReading {
 public:
  /// `input` must outlive it. Unless its table_conf has its features, they are fitted on the rows
  /// that are not held out, and written there.
  TableReading(LayerProto& input, io::Table table);

  /// Without the rows that have nothing to learn from.
  const io::Table& table() const { return table_; }
  /// Has the data set's source, size and labels, and what is to be said of them.
  const Dataset::Info& info() const { return info_; }
  /// As Dataset::ContentHashes.
  const std::vector<uint64_t>& hashes() const { return hashes_; }

  /// Adds to `info` what is to be said of some columns, once `encoder` has had all the rows.
  void Describe(const RowEncoder::Columns& columns, const RowEncoder& encoder, const char* role,
                Dataset::Info& info) const;

 private:
  using Names = google::protobuf::RepeatedPtrField<std::string>;

  std::vector<size_t> Find(const char* field, const Names& names) const;
  bool has_tags() const { return !conf_.tag_separator().empty() && targets_.size() == 1; }
  bool knows_targets() const;
  bool IsCategorical(size_t column) const;
  void DropUnlabelled();
  void NumberYesAndNo();
  Labels Classify() const;
  std::vector<std::string> FeatureNames() const;
  void HashRows();
  void Fit();
  void FitTargets(std::span<const io::Record* const> rows);
  void EncodeTargets();

  const StoreProto& store_;
  TableProto& conf_;
  const bool tokenized_, fitted_;
  io::Table table_;
  std::vector<size_t> targets_;
  Dataset::Info info_;
  std::vector<uint64_t> hashes_;
};

/// A data set whose samples are the rows of a table.
class TableRows : public Dataset {
 public:
  std::string Locate(int64_t index) const final;

 protected:
  explicit TableRows(const TableReading& reading);

 private:
  std::vector<uint64_t> HashContents() const final { return hashes_; }

  std::vector<int64_t> lines_;
  std::vector<uint64_t> hashes_;
};

/// Returns 1 for "yes", "true" or "1", and 0 for their opposites, in any case. Otherwise nothing.
std::optional<int> TruthOf(const std::string& cell);

}  // namespace singa::data
