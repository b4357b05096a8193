#pragma once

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

  /// For generating: adds tokens of one row to the next batch. With `scored`, the scores after the
  /// last of them are wanted.
  void Add(int64_t row, int64_t position, std::span<const float> tokens, bool scored);
  /// Makes what has been added the batch.
  void Commit();

  int64_t capacity() const { return options_.capacity; }
  /// Whether each of so many rows has its whole length, and no token lacks a label that others
  /// have. All such batches have the same shapes and segments.
  bool IsFull(int64_t rows) const;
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
  int64_t SharedPrefixOf(std::span<const float> tokens, std::span<const float> labels) const;

  const Options options_;
  ops::Packing packing_;
  graph::PackedGraph graph_;
  std::vector<ops::Packing::Segment> segments_;  // Of the next batch.
  Staged ids_, positions_, starts_, scored_, labels_;
  Tensor tokens_;
};

}  // namespace singa
