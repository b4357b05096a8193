#pragma once

#include <cstdint>
#include <optional>

#include "comm/mesh.h"

namespace singa::comm {

/// What the members of a mesh do together. They all make the same calls in the same order. Data of
/// any size travels in rounds of bounded size. For one thread at a time.
class Collective {
 public:
  explicit Collective(std::unique_ptr<Mesh> mesh);

  int rank() const { return mesh_->roster().rank; }
  int size() const { return mesh_->roster().size(); }
  std::string name() const { return mesh_->roster().members[rank()].ToString(); }
  Mesh& mesh() const { return *mesh_; }
  const FailureMonitor& monitor() const { return mesh_->monitor(); }
  /// By this member, so far. Any thread may ask.
  size_t bytes_sent() const { return bytes_sent_; }

  /// Replaces the values by their sums. Those are taken in the order of the members, so every
  /// member, and every kind of mesh, gets the same bits.
  void Sum(std::span<float> values);
  void Sum(std::span<double> values);
  /// Adds in float32, and rounds once.
  void SumBFloat16(std::span<uint16_t> values);

  /// What each of so many members sends in a sum of that size.
  static double BytesToSum(double bytes, int members);

  /// Every member's bytes, of any length. With `only_to`, other members get empty ones.
  std::vector<std::string> Share(std::string_view own, std::optional<int> only_to = {});

  /// How long a member may keep the others waiting. At first it is the monitor's stall().
  void set_deadline(Seconds limit) { deadline_ = limit; }

 private:
  template <typename Element>
  void SumAll(std::span<Element> values);
  template <typename Element>
  void SumInOneRound(std::span<Element> values);
  template <typename Element>
  void SumInTwoRounds(std::span<Element> values);
  void Exchange();

  std::unique_ptr<Mesh> mesh_;
  std::vector<Mesh::Parcel> parcels_;
  Seconds deadline_;
  std::atomic<size_t> bytes_sent_ = 0;
};

}  // namespace singa::comm
