#pragma once

// What an op may ask of the layer that calls it.

#include <cstdint>
#include <string_view>

#include "ops/kernels/elementwise.h"
#include "ops/rows/rows.h"
#include "ops/runtime/reducer.h"
#include "ops/sequence/decode_state.h"

namespace singa::ops {

/// The random numbers of one call in a layer. They depend on the seed, the layer's name, the step
/// and an element's place in the step's whole batch.
struct RandomStream {
  uint64_t key = 0;
  Tensor clock = {};  ///< As in DropoutSpec.
  /// The shape of the call, with the features that other workers have too.
  Shape whole = {};
  size_t cut_axis = 0;        ///< The axis of those features, or 0 if this worker has all.
  int64_t first_feature = 0;  ///< Where this worker's start.

  Noise noise() const { return {key, clock.device_data<int64_t>()}; }
};

/// This worker's rows among those of its group's batch.
struct RowShare {
  int64_t begin = 0, end = 0, total = 0;
  Reducer* reducer = nullptr;  ///< Null unless there are other workers with rows.

  /// Returns this worker's rows of a tensor that has all.
  Tensor Own(const Tensor& whole) const { return whole.Slice(0, begin, end); }
  /// Fills a row-major tensor with every worker's rows. All the group's workers must call it.
  void Gather(const Tensor& own, const Tensor& whole) const {
    if (reducer != nullptr) Fill(whole, 0);
    Copy(own, {Own(whole)});
    if (reducer != nullptr) reducer->Sum(whole);
  }
};

class LayerScope {
 public:
  /// Over whose rows batch norm takes its statistics.
  struct Statistics {
    Reducer* reducer = nullptr;
    int64_t rows = 0;
    bool synchronized = false;  ///< Whether the job asks for those of the group's whole batch.
    bool shared = false;        ///< Whether other workers have rows of the batch.
  };

  virtual ~LayerScope() = default;

  /// Returns other numbers for each call within one pass. The first axis of `shape` is the batch.
  virtual RandomStream NextStream(std::string_view purpose, const Shape& shape) = 0;
  /// `rows` is the length of the first axis of what is normalised.
  virtual Statistics StatisticsOver(int64_t rows) const = 0;

  /// Returns null unless the net generates text.
  virtual DecodeState* decode_state() const = 0;
  /// Returns another tensor for each call within one pass, which all the nets of a text share.
  virtual Tensor NextCache(const Shape& shape) = 0;

  /// Whether the net is one for training.
  virtual bool trains() const = 0;
  /// Whether the layer's job has frozen it.
  virtual bool frozen() const = 0;
  /// For an eager call: what the layer's forward pass was told.
  virtual bool training() const = 0;
};

/// Returns the scope of the layer that runs on this thread, or null.
LayerScope* FindCurrentLayer();
/// The same, but it throws InputError, which names `function`, if there is none.
LayerScope& CurrentLayer(const char* function);

}  // namespace singa::ops
