#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "singa/job.pb.h"

namespace singa {

/// How a run of gradients travels: whole, as bfloat16, or as its largest elements and their places.
class GradientCodec {
 public:
  explicit GradientCodec(const ClusterProto& cluster)
      : kind_(cluster.compression()), ratio_(cluster.top_k_ratio()) {}

  ClusterProto::Compression kind() const { return kind_; }
  size_t EncodedBytes(size_t elements) const;

  /// With top-k, `residual` is as long as the gradient. It is added first, and keeps what is not
  /// sent.
  void Encode(std::span<const float> gradient, std::span<float> residual,
              std::span<std::byte> code);
  /// Whether Encode could have made it from that many elements.
  bool Fits(std::span<const std::byte> code, size_t elements) const;
  /// The code must fit.
  void AddTo(std::span<float> sum, std::span<const std::byte> code) const;

 private:
  ClusterProto::Compression kind_;
  double ratio_;
  std::vector<uint64_t> ranking_;
};

}  // namespace singa
