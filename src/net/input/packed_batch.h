#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/packing.h"

namespace singa {

/// The resident batch of a net that computes no padding. It sizes the graph for each batch.
class PackedBatch {
 public:
  struct Options {
    int64_t length = 0;    ///< As in ops::Packing.
    int64_t capacity = 0;  ///< The most tokens in a batch.
    /// Whether the tokens that all rows start with are computed only once.
    bool shares_prefix = false;
    bool generates = false;
  };

  PackedBatch(const graph::OpGraph& graph, const graph::PackedInputs& inputs,
              const Options& options, const std::shared_ptr<Device>& device);
  PackedBatch(const PackedBatch&) = delete;
  PackedBatch& operator=(const PackedBatch&) = delete;

  /// Makes these padded rows the batch. A row ends at its last label that is not padding, as no
  /// later token can change the loss.
  void PackRows(std::span<const float> tokens, std::span<const float> labels);

  /// Makes rows of those lengths the batch, for fields, which upload their own values.
  void PackLengths(std::span<const float> lengths);

  // These have the next batch's bucket hold another worker's rows too.
  void CoverLabels(std::span<const float> labels);
  void CoverLengths(std::span<const float> lengths);

  /// For generating: adds tokens of one row to the next batch. With `scored`, the scores after the
  /// last of them are wanted.
  void Add(int64_t row, int64_t position, std::span<const float> tokens, bool scored);
  /// Makes what has been added the batch.
  void Commit();

  int64_t capacity() const { return options_.capacity; }
  const ops::Packing& packing() const { return packing_; }
  /// [1, tokens]
  const Tensor& tokens() const { return tokens_; }

 private:
  /// Numbers that are collected on the host, and then go to the device.
  struct Staged {
    std::vector<float> host;
    Tensor memory;

    Tensor Upload();
  };

  void AddSegment(int64_t row, int64_t position, int64_t size);
  void Cover(const ops::Packing::Bucket& sizes);
  /// Returns the sizes of what has been added.
  ops::Packing::Bucket Measure() const;
  /// Returns the bucket for a GPU that holds those sizes.
  ops::Packing::Bucket Round(const ops::Packing::Bucket& sizes) const;
  void AddFiller(const ops::Packing::Bucket& bucket);
  int64_t SharedPrefixOf(std::span<const float> tokens, std::span<const float> labels) const;

  const Options options_;
  const int64_t batch_rows_;
  const bool on_gpu_;
  ops::Packing packing_;
  graph::PackedGraph graph_;
  std::vector<ops::Packing::Segment> segments_;  // Of the next batch.
  int64_t shared_ = 0;                           // The length of its prefix.
  std::optional<ops::Packing::Bucket> covered_;  // What its bucket must hold.
  Staged ids_, positions_, rows_, starts_, scored_, labels_;
  Tensor tokens_;
};

}  // namespace singa
