#include "net/op_scope.h"

#include <algorithm>

#include "core/check.h"
#include "core/random.h"
#include "singa/ops/ops.h"

namespace singa {

void OpScope::RequireSamples(int64_t rows, std::string_view what) const {
  const LayerState& state = layer_.state();
  const bool alone = state.share().workers == 1 && !options().batches_are_cut;
  Require(alone || (!state.sources.empty() && rows == state.input(0).shape[0]),
          "with several workers or micro-batches, {} need a tensor whose first axis is the batch",
          what);
}

ops::RandomStream OpScope::NextStream(std::string_view purpose, const Shape& shape) {
  LayerState& state = layer_.state();
  Require(shape.rank() > 0 && shape.elements() > 0, "cannot draw random numbers for {}", shape);
  RequireSamples(shape[0], "random numbers");
  const uint64_t call = streams_++;
  // An op may add a small number to its key.
  ops::RandomStream stream{RandomKey(options().seed, purpose, layer_.name()) + (call << 32),
                           state.clock(), shape};
  if (!state.opaque) state.random_streams.push_back(shape);
  if (layer_.partition_type() != PartitionType::kFeatures) return stream;

  const std::vector<Shape>& whole = WholeOf(layer_).state().random_streams;
  Require(call < whole.size() && whole[call].rank() == shape.rank(),
          "a layer that workers split by features must draw its random numbers in Define, and as "
          "the whole layer does");
  stream.whole = whole[call];
  const size_t axis = std::ranges::mismatch(shape, stream.whole).in1 - shape.begin();
  if (axis == shape.rank()) return stream;
  const Interval own = state.part.OwnFeatures(stream.whole[axis]);
  Require(own.size() == shape[axis], "it draws random numbers for {}, which is not its part of {}",
          shape, stream.whole);
  stream.cut_axis = axis;
  stream.first_feature = own.begin;
  return stream;
}

OpScope::Statistics OpScope::StatisticsOver(int64_t rows) const {
  const bool shared = layer_.state().share().workers > 1;
  const bool synchronized = options().share.synchronized;
  if (!shared || !synchronized) return {nullptr, rows, synchronized, shared};
  RequireSamples(rows, "batch statistics");
  return {options().reducer, RowsOverGroup(layer_), true, true};
}

Tensor OpScope::NextCache(const Shape& shape) {
  Tensor& cache = decode_state()->caches[fmt::format("{} {}", layer_.name(), caches_++)];
  if (!cache.defined()) {
    const bool packed = decode_state()->scores.has_value();
    const Device& device = *options().device;
    cache = Tensor::Empty(shape, options().device,
                          packed && device.keeps_bfloat16() ? DType::kBFloat16 : DType::kFloat32);
    // On the CPU, a packed net reads only what it has written.
    if (!packed || device.asynchronous()) ops::Fill(cache, 0);
  }
  return cache;
}

}  // namespace singa
