// Winograd's method for all three passes. The output is cut into square tiles. Transformed, a tile
// is 36 points, and each point of a block of tiles is one small matrix product over the channels.
// A thread takes its blocks through all the stages, so that they stay in its cache.

#include "backend/cpu/convolution/winograd.h"

#include "backend/cpu/convolution/kernel.h"
#include "backend/cpu/gemm/gemm.h"

namespace singa::cpu {
namespace {

using winograd::Collect;
using winograd::Evaluate;
using winograd::kPlanes;
using winograd::kPoints;
using winograd::kWeights;
using winograd::Sharding;
using winograd::TransformSquare;

/// The floats of a block's tiles on both sides, which should fit the second-level cache.
constexpr int64_t kBlockFloats = 40 << 10;

/// A batch of channels-last images, and where its first tile starts: above and left of the corner.
struct Images {
  int64_t count, channels, height, width;
  int64_t top, left;

  explicit Images(const Shape& shape, int64_t above = 0, int64_t before = 0)
      : count(shape[0]),
        channels(shape[1]),
        height(shape[2]),
        width(shape[3]),
        top(above),
        left(before) {}
};

/// A matrix [rows, width] for each point.
struct Points {
  float* data;
  int64_t row, plane;

  Points(float* memory, int64_t rows, int64_t width)
      : data(memory), row(Skewed(width)), plane(Skewed(rows * row)) {}
  static int64_t Floats(int64_t rows, int64_t width) {
    return kPlanes * Points(nullptr, rows, width).plane;
  }

  float* At(int i, int j) const { return data + (i * kPoints + j) * plane; }
  float* Plane(int point) const { return data + point * plane; }
};

/// Calls `visit(first channel, how many of its lanes the vector before has had)`.
template <typename V, typename Visit>
void ForEachVector(int64_t channels, const Visit& visit) {
  for (int64_t c = 0; c < channels; c += kLanesOf<V>) {
    const int64_t start = std::min(c, channels - kLanesOf<V>);
    visit(start, static_cast<int32_t>(c - start));
  }
}

/// The tiles of `result`, in its order, and the cells of `source` that each needs.
struct Tiling {
  Images source, result;
  int64_t side, down, across;

  Tiling(const ops::ConvolutionSpec& spec, Pass pass)
      : source(spec.input, spec.window.y.pad, spec.window.x.pad),
        result(spec.OutputShape()),
        side(kPoints + 1 - spec.window.y.kernel) {
    if (pass == Pass::kInputGradient) {  // It correlates dy with the filters turned round.
      const int64_t reach = spec.window.y.kernel - 1;
      source = Images(spec.OutputShape(), reach - source.top, reach - source.left);
      result = Images(spec.input);
    }
    down = CeilDivide(result.height, side);
    across = CeilDivide(result.width, side);
  }

  int64_t tiles() const { return result.count * down * across; }
  int64_t tile_cost() const { return kPlanes * source.channels * result.channels / kLanes; }

  /// For about the pixels that some tiles are the first to touch, in a turn for each point.
  Fetcher Fetch(const Images& images, const float* data, int64_t first, int64_t count) const {
    const auto place = [&](int64_t tile) {
      const int64_t row =
          tile / (down * across) * images.height + tile / across % down * side + images.top;
      return (row * across + tile % across * side) * images.width / across * images.channels;
    };
    return {data, place(first), place(first + count), kPlanes};
  }

  /// Calls `visit(number from 0, cells)` for some tiles, with the addresses of a square of cells of
  /// each. Those beyond the image get `outside`.
  template <int kSize, typename Float, typename Visit>
  void ForEachTile(const Images& images, Float* data, Float* outside, int64_t first, int64_t count,
                   const Visit& visit) const {
    int64_t image = first / (down * across);
    int64_t row = first / across % down;
    int64_t column = first % across;
    for (int64_t number = 0; number < count; ++number) {
      const int64_t top = row * side - images.top;
      const int64_t left = column * side - images.left;
      const int64_t corner = (image * images.height + top) * images.width + left;
      std::array<std::array<Float*, kSize>, kSize> cells;
#pragma GCC unroll 6
      for (int i = 0; i < kSize; ++i) {
        const uint64_t width = top + i >= 0 && top + i < images.height ? images.width : 0;
#pragma GCC unroll 6
        for (int j = 0; j < kSize; ++j) {
          const bool inside = static_cast<uint64_t>(left + j) < width;
          cells[i][j] = inside ? data + (corner + i * images.width + j) * images.channels : outside;
        }
      }
      visit(number, cells);
      if (++column < across) continue;
      column = 0;
      if (++row < down) continue;
      row = 0;
      ++image;
    }
  }
};

/// Takes some tiles of `images` to the rows of `points`.
template <typename V, typename Transform>
void TransformTiles(const Tiling& tiling, const Images& images, const float* data,
                    const float* zeros, int64_t first, int64_t count, const Points& points) {
  RunWith<V>([=] {
    tiling.ForEachTile<Transform::kIn>(
        images, data, zeros, first, count, [&](int64_t tile, const auto& cells) {
          ForEachVector<V>(images.channels, [&](int64_t c, int32_t /*seen*/) {
            TransformSquare<Transform>([&](int i, int j) { return Load<V>(cells[i][j] + c); },
                                       [&](int i, int j, const V& value) {
                                         Store(value, points.At(i, j) + tile * points.row + c);
                                       });
          });
        });
  });
}

/// What both kinds of kernel know. A thread's scratch starts with the points of a block of each
/// side.
class WinogradKernel : public ConvolutionKernel {
 protected:
  WinogradKernel(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass,
                 int64_t least_block)
      : loops_(loops),
        tiling_(spec, pass),
        inputs_(tiling_.source.channels),
        outputs_(tiling_.result.channels),
        parts_(loops.Parts(tiling_.tiles(), tiling_.tile_cost())),
        line_(RoundUp(std::max(inputs_, outputs_), 64)) {
    const int64_t most = std::max(least_block, kBlockFloats / kPlanes / (inputs_ + outputs_));
    block_ = EvenPart(CeilDivide(tiling_.tiles(), parts_), most, kTileRows);
  }

  /// One thread's.
  struct Buffers {
    Points source, result;
    float *zeros, *waste;  ///< A pixel each, for the cells beyond an image.
  };

  int64_t buffer_floats() const {
    return Points::Floats(block_, inputs_) + Points::Floats(block_, outputs_) + 2 * line_;
  }

  /// Calls `visit(part, first tile, tiles, buffers)` for each block, with its source transformed.
  template <typename V, typename Visit>
  void ForEachBlock(const float* source, float* scratch, const Visit& visit) const {
    loops_.For(tiling_.tiles(), tiling_.tile_cost(), [&](Part part) {
      float* const lines = scratch + part.index * buffer_floats();
      float* const points = lines + 2 * line_;
      const Buffers buffers{{points, block_, inputs_},
                            {points + Points::Floats(block_, inputs_), block_, outputs_},
                            lines,
                            lines + line_};
      std::fill_n(lines, 2 * line_, 0.0F);
      for (int64_t first = part.begin; first < part.end; first += block_) {
        const int64_t count = std::min(block_, part.end - first);
        TransformTiles<V, Sharding>(tiling_, tiling_.source, source, buffers.zeros, first, count,
                                    buffers.source);
        visit(part, first, count, buffers);
      }
    });
  }

  ParallelLoops loops_;
  Tiling tiling_;
  int64_t inputs_, outputs_;
  int parts_;
  int64_t line_;
  int64_t block_ = 0;
};

/// The forward pass, or the input's gradient.
template <typename V, int kTaps>
class Correlation final : public WinogradKernel {
 public:
  Correlation(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass)
      : WinogradKernel(loops, spec, pass, 4 * kTileRows),
        turned_(pass == Pass::kInputGradient),
        relu_(spec.relu && !turned_),
        panels_(CeilDivide(outputs_, kPanel)),
        plane_(Skewed(panels_ * inputs_ * kPanel)) {}

  size_t scratch_bytes() const override {
    return (kPlanes * plane_ + parts_ * buffer_floats()) * sizeof(float);
  }

  void Run(const Operands& operands) override {
    auto* const filters = static_cast<float*>(operands.scratch.address());
    loops_.For(panels_ * inputs_, 256, [&, stored = operands.second.data()](Part part) {
      RunWith<V>([=, this, strides = operands.second.strides()] {
        TransformFilters(stored, strides, part, filters);
      });
    });
    const Product y{operands.result.tensor.data(), outputs_, operands.result.adds(),
                    operands.bias.defined() ? operands.bias.data() : nullptr, relu_};
    ForEachBlock<V>(
        operands.first.data(), filters + kPlanes * plane_,
        [&](Part, int64_t first, int64_t count, const Buffers& buffers) {
          Fetcher next = tiling_.Fetch(tiling_.source, operands.first.data(), first + count, count);
          Fetcher result = tiling_.Fetch(tiling_.result, y.data, first, count);
          for (int point = 0; point < kPlanes; ++point) {
            next.Advance();
            result.Advance();
            Multiply(loops_.set(), {count, panels_ * kPanel, inputs_},
                     {buffers.source.Plane(point), buffers.source.row, 1},
                     Panels{filters + point * plane_, kPanel, inputs_ * kPanel},
                     {buffers.result.Plane(point), buffers.result.row});
          }
          RunWith<V>([=, tiling = tiling_] { Deliver(tiling, buffers, first, count, y); });
        });
  }

 private:
  static constexpr int kSide = kPoints + 1 - kTaps;

  /// For some rows of the panels, which hold [inputs, outputs] for each point.
  void TransformFilters(const float* stored, Strides strides, Part rows, float* filters) const {
    const int64_t plane = plane_;
    const int64_t per_output = strides[turned_ ? 1 : 0];
    if (turned_) stored += (kTaps - 1) * (strides[2] + strides[3]);
    const int64_t per_row = turned_ ? -strides[2] : strides[2];
    const int64_t per_column = turned_ ? -strides[3] : strides[3];
    for (int64_t at = rows.begin * kPanel; at < rows.end * kPanel; at += kLanesOf<V>) {
      const int64_t first = at / kPanel / inputs_ * kPanel + at % kPanel;
      const float* const from = stored + at / kPanel % inputs_ * strides[turned_ ? 0 : 1];
      const bool adjacent = per_output == 1 && first + kLanesOf<V> <= outputs_;
      std::array<int64_t, kLanesOf<V>> lanes;  // Spare ones repeat the last output.
      for (int64_t i = 0; i < kLanesOf<V>; ++i)
        lanes[i] = std::min(first + i, outputs_ - 1) * per_output;
      TransformSquare<Evaluate<kTaps>>(
          [&](int i, int j) {
            const float* const tap = from + i * per_row + j * per_column;
            if (adjacent) return Load<V>(tap + first);
            return Generate<V>([&](int lane) { return tap[lanes[lane]]; });
          },
          [&](int i, int j, const V& value) {
            Store(kWeights[i] * kWeights[j] * value, filters + (i * kPoints + j) * plane + at);
          });
    }
  }

  static void Deliver(const Tiling& tiling, const Buffers& buffers, int64_t first, int64_t count,
                      const Product& y) {
    const Points& points = buffers.result;
    tiling.ForEachTile<kSide>(
        tiling.result, y.data, buffers.waste, first, count, [&](int64_t tile, const auto& cells) {
          ForEachVector<V>(tiling.result.channels, [&](int64_t c, int32_t seen) {
            const V bias = y.bias != nullptr ? Load<V>(y.bias + c) : V{};
            const V place = Generate<V>([](int lane) { return static_cast<float>(lane); }) -
                            static_cast<float>(seen);
            TransformSquare<Collect<kSide>>(
                [&](int i, int j) { return Load<V>(points.At(i, j) + tile * points.row + c); },
                [&](int i, int j, const V& value) {
                  float* const to = cells[i][j] + c;
                  if (y.adds) {
                    Store(Load<V>(to) + (place < 0 ? V{} : value), to);
                  } else {
                    Store(y.relu ? Rectified(value + bias) : value + bias, to);
                  }
                });
          });
        });
  }

  bool turned_, relu_;
  int64_t panels_;
  int64_t plane_;  ///< The floats of the transformed filters for one point.
};

/// Each thread sums [inputs, outputs] for each point over its tiles.
template <typename V, int kTaps>
class FilterGradient final : public WinogradKernel {
 public:
  FilterGradient(ParallelLoops loops, const ops::ConvolutionSpec& spec)
      : WinogradKernel(loops, spec, Pass::kFilterGradient, 8 * kTileRows),
        sum_floats_(Points::Floats(inputs_, outputs_)) {}

  size_t scratch_bytes() const override {
    return parts_ * (sum_floats_ + buffer_floats()) * sizeof(float);
  }

  void Run(const Operands& operands) override {
    auto* const scratch = static_cast<float*>(operands.scratch.address());
    const float* const dy = operands.second.data();
    ForEachBlock<V>(operands.first.data(), scratch + parts_ * sum_floats_,
                    [&](Part part, int64_t first, int64_t count, const Buffers& buffers) {
                      TransformTiles<V, Evaluate<kPoints + 1 - kTaps>>(
                          tiling_, tiling_.result, dy, buffers.zeros, first, count, buffers.result);
                      const Points sums(scratch + part.index * sum_floats_, inputs_, outputs_);
                      // The spare columns hold anything, and nothing reads their sums.
                      Fetcher next_x = tiling_.Fetch(tiling_.source, operands.first.data(),
                                                     first + count, count);
                      Fetcher next_dy = tiling_.Fetch(tiling_.result, dy, first + count, count);
                      for (int point = 0; point < kPlanes; ++point) {
                        next_x.Advance();
                        next_dy.Advance();
                        Multiply(loops_.set(), {inputs_, RoundUp(outputs_, kPanel), count},
                                 {buffers.source.Plane(point), 1, buffers.source.row},
                                 Panels{buffers.result.Plane(point), buffers.result.row, kPanel},
                                 {sums.Plane(point), sums.row, first > part.begin});
                      }
                    });
    loops_.For(inputs_, kPlanes * outputs_, [&, out = operands.result.tensor.data()](Part part) {
      RunWith<V>([&] { Deliver({scratch, inputs_, outputs_}, part, out, operands.result); });
    });
  }

 private:
  /// For some of the input channels.
  void Deliver(Points sums, Part channels, float* out, const Sink& sink) const {
    const Strides strides = sink.tensor.strides();
    const bool adds = sink.adds();
    ForEachVector<V>(outputs_, [&](int64_t filter, int32_t seen) {
      for (int64_t c = channels.begin; c < channels.end; ++c) {
        TransformSquare<Collect<kTaps>>(
            [&](int i, int j) {
              const float* const first = sums.At(i, j) + c * sums.row + filter;
              V sum = Load<V>(first);
              for (int part = 1; part < parts_; ++part) sum += Load<V>(first + part * sum_floats_);
              return kWeights[i] * kWeights[j] * sum;
            },
            [&](int i, int j, const V& value) {
              float* const to = out + c * strides[1] + i * strides[2] + j * strides[3];
              for (int lane = seen; lane < kLanesOf<V>; ++lane)
                Put(adds, to[(filter + lane) * strides[0]], value[lane]);
            });
      }
    });
  }

  int64_t sum_floats_;
};

template <typename V, int kTaps>
KernelPointer KernelFor(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass) {
  if (pass == Pass::kFilterGradient) return std::make_unique<FilterGradient<V, kTaps>>(loops, spec);
  return std::make_unique<Correlation<V, kTaps>>(loops, spec, pass);
}

template <typename V>
KernelPointer KernelFor(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass) {
  return spec.window.y.kernel == 3 ? KernelFor<V, 3>(loops, spec, pass)
                                   : KernelFor<V, 5>(loops, spec, pass);
}

bool FillsLongVectors(const ParallelLoops& loops, const ops::ConvolutionSpec& spec) {
  return loops.set() == InstructionSet::kAvx512 &&
         std::min(spec.input[1], spec.filters) >= kLanesOf<LongVector>;
}

}  // namespace

bool FitsWinograd(const ops::ConvolutionSpec& spec) {
  const auto [down, across] = spec.window;
  const auto dense = [](const ops::Sweep& sweep) {
    return sweep.stride == 1 && sweep.dilation == 1;
  };
  return spec.groups == 1 && (down.kernel == 3 || down.kernel == 5) &&
         across.kernel == down.kernel && dense(down) && dense(across) &&
         std::min(spec.input[1], spec.filters) >= kLanes;
}

bool WinogradPays(const ParallelLoops& loops, const ops::ConvolutionSpec& spec, Pass pass) {
  if (!FitsWinograd(spec)) return false;
  const Tiling tiling(spec, pass);
  // Rough costs, in the time of a vector's multiply-add. The transformed filters are four times as
  // large, and go through memory, which neither more threads nor longer vectors make faster.
  constexpr int64_t kPerChannelOfTile = 40;
  const int64_t per_filter_of_channel = pass == Pass::kFilterGradient ? 340 : 160;
  const int64_t inputs = tiling.source.channels;
  const int64_t outputs = tiling.result.channels;
  const int64_t direct =
      spec.OutputShape().elements() * spec.FilterShape().Sample().elements() / kLanes;
  const int64_t tile =
      kPlanes * inputs * RoundUp(outputs, kPanel) / kLanes + kPerChannelOfTile * (inputs + outputs);
  const int64_t filters = per_filter_of_channel * inputs * outputs * loops.threads();
  return tiling.tiles() * tile + (FillsLongVectors(loops, spec) ? 2 : 1) * filters <
         direct + direct / 8;
}

KernelPointer ByWinograd(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass) {
  return FillsLongVectors(loops, spec) ? KernelFor<LongVector>(loops, spec, pass)
                                       : KernelFor<Vector>(loops, spec, pass);
}

}  // namespace singa::cpu
