#pragma once

#include <initializer_list>
#include <utility>

#include "ops/kernels/attention.h"
#include "ops/rows/pad.h"
#include "ops/runtime/packing.h"
#include "ops/runtime/workspace_allocator.h"

namespace singa::ops {

/// Room for the lengths of so many samples.
struct LengthTensors {
  AttentionPlan::Lengths integers;
  Tensor float_keys;

  LengthTensors(int64_t samples, WorkspaceAllocator& scratch)
      : integers{scratch.TakeBytes(samples * sizeof(int32_t)),
                 scratch.TakeBytes(samples * sizeof(int32_t))},
        float_keys(scratch.Take({samples})) {}

  SampleLengths pointers() const {
    return {static_cast<int32_t*>(integers.queries.address()),
            static_cast<int32_t*>(integers.keys.address()), float_keys.device_data()};
  }
};

/// Moves the tokens of some consecutive rows into dense batches [samples, length, width] and back.
/// A batch that is wider than its tokens has each of their heads several times in a row.
class Padder {
 public:
  struct Pair {
    Tensor tokens, batch;
  };

  Padder(const Packing& packing, int64_t first_row, int64_t head_size)
      : packing_(packing), first_row_(first_row), head_size_(head_size) {}

  // Every sample needs the inputs of a shared prefix, but only the very first has its outputs.

  void PadInputs(std::initializer_list<Pair> pairs, const LengthTensors& lengths) const;
  void UnpadInputs(std::initializer_list<Pair> pairs) const;
  void PadOutputs(std::initializer_list<Pair> pairs) const;
  void UnpadOutputs(const Pair& pair) const;

 private:
  template <template <typename> typename Kernel, typename... More>
  void Run(int64_t rows, std::initializer_list<Pair> pairs, bool inputs, More... more) const;

  const Packing& packing_;
  int64_t first_row_, head_size_;
};

}  // namespace singa::ops
