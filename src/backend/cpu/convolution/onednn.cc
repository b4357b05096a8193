// Convolutions by oneDNN. Each thread gives it some whole images, or some bands of their rows, as
// convolutions of their own. Images stay channels-last. Filters are small, so each pass converts
// them to or from the format that its kernel prefers.

#include "backend/cpu/onednn.h"

#include <string_view>
#include <tuple>

#include "backend/cpu/convolution/kernel.h"
#include "core/ceil_divide.h"
#include "core/check.h"
#include "ops/kernels/formulas.h"

namespace singa::cpu {
namespace {

using Format = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;
constexpr auto kFloat = dnnl::memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;

Format ImageFormat(const Shape& shape) {
  return {Dims(shape.begin(), shape.end()), kFloat, Tag::nhwc};
}

/// The floats [first, first + count) of a tensor's memory.
struct Range {
  int64_t first = 0;
  int64_t count = 0;
};

/// A part of a convolution that is one itself. Its x and y are each one run of memory.
struct Piece {
  Shape input, output;
  Range x, y;
  int64_t pad_top = 0, pad_bottom = 0;

  static Piece OfImages(const ops::ConvolutionSpec& spec, int64_t begin, int64_t end) {
    const Shape input = spec.input.Sample().Batch(end - begin);
    const Shape output = spec.OutputShape().Sample().Batch(end - begin);
    return {input,
            output,
            {begin * input.Sample().elements(), input.elements()},
            {begin * output.Sample().elements(), output.elements()},
            spec.window.y.pad,
            spec.window.y.pad};
  }

  /// The rows [begin, end) of one image of the output. Its x overlaps that of its neighbours.
  static Piece OfRows(const ops::ConvolutionSpec& spec, int64_t image, int64_t begin, int64_t end) {
    const ops::Sweep down = spec.window.y;
    const int64_t top = begin * down.stride - down.pad;
    const int64_t bottom = (end - 1) * down.stride - down.pad + down.span();
    // The rows that the last stride skips belong to it too, as oneDNN's 1x1 kernels expect.
    const int64_t reach = std::max(bottom, end * down.stride - down.pad);
    const int64_t first = std::max<int64_t>(top, 0);
    const int64_t last = std::min(reach, spec.input[2]);
    Piece piece = OfImages(spec, image, image + 1);
    const auto narrow = [](Shape& shape, Range& range, int64_t from, int64_t to) {
      shape[2] = to - from;
      range = {range.first + from * shape[1] * shape[3], shape.elements()};
    };
    narrow(piece.input, piece.x, first, last);
    narrow(piece.output, piece.y, begin, end);
    piece.pad_top = first - top;
    piece.pad_bottom = std::max<int64_t>(bottom - last, 0);
    return piece;
  }
};

/// The fewest bands of rows into which each image must be cut to keep so many threads busy.
int64_t BandsFor(const ops::ConvolutionSpec& spec, int64_t threads) {
  constexpr double kEvenEnough = 0.85;
  if (spec.window.y.pad >= spec.window.y.span()) return 1;  // A band might have only padding.
  const auto busy_share = [&](int64_t bands) {
    const int64_t pieces = spec.input[0] * bands;
    return static_cast<double>(pieces) / static_cast<double>(CeilDivide(pieces, threads) * threads);
  };
  const int64_t most = std::min(threads, spec.OutputShape()[2]);
  int64_t best = 1;
  for (int64_t bands = 2; bands <= most && busy_share(best) < kEvenEnough; ++bands) {
    if (busy_share(bands) > busy_share(best)) best = bands;
  }
  return best;
}

/// The pieces of each thread.
std::vector<std::vector<Piece>> Split(const ParallelLoops& loops,
                                      const ops::ConvolutionSpec& spec) {
  constexpr int64_t kTermsPerOperation = 16;
  const Shape output = spec.OutputShape();
  const int64_t rows = output[2];
  const int64_t threads =
      loops.Parts(output[0] * rows, output[3] * spec.FilterShape().elements() / kTermsPerOperation);
  const int64_t bands = BandsFor(spec, threads);
  const int64_t count = output[0] * bands;
  std::vector<std::vector<Piece>> shares(std::min(threads, count));
  for (int64_t i = 0; i < std::ssize(shares); ++i) {
    const int64_t begin = count * i / std::ssize(shares);
    const int64_t end = count * (i + 1) / std::ssize(shares);
    if (bands == 1) shares[i] = {Piece::OfImages(spec, begin, end)};
    for (int64_t at = begin; bands > 1 && at < end; ++at) {
      shares[i].push_back(Piece::OfRows(spec, at / bands, rows * (at % bands) / bands,
                                        rows * (at % bands + 1) / bands));
    }
  }
  return shares;
}

/// A piece in oneDNN's terms.
struct Problem {
  Format x, y, bias;
  Format stored_filter, any_filter;
  Dims strides, gaps, pads_before, pads_after;

  Problem(const ops::ConvolutionSpec& spec, const Piece& piece)
      : x(ImageFormat(piece.input)),
        y(ImageFormat(piece.output)),
        strides{spec.window.y.stride, spec.window.x.stride},
        gaps{spec.window.y.dilation - 1, spec.window.x.dilation - 1},
        pads_before{piece.pad_top, spec.window.x.pad},
        pads_after{piece.pad_bottom, spec.window.x.pad} {
    if (spec.bias) bias = Format({spec.filters}, kFloat, Tag::x);
    const Shape filter = spec.FilterShape();
    Dims dims(filter.begin(), filter.end());
    const bool channels_last = spec.filter_layout == Layout::kChannelsLast;
    Tag tag = channels_last ? Tag::ohwi : Tag::oihw;
    if (spec.groups > 1) {
      dims[0] /= spec.groups;
      dims.insert(dims.begin(), spec.groups);
      tag = channels_last ? Tag::gohwi : Tag::goihw;
    }
    stored_filter = Format(dims, kFloat, tag);
    any_filter = Format(dims, kFloat, Tag::any);
  }
};

/// With a stride, the 1x1 kernels of oneDNN 2.6 first gather the pixels that they read, in whole
/// vectors of channels. For the filter's gradient, that overruns their scratch memory unless the
/// channels fill those vectors.
bool OverrunsScratch(const ops::ConvolutionSpec& spec, std::string_view kernel) {
  constexpr int64_t kWidestVector = 16;
  return kernel.find("1x1") != std::string_view::npos &&
         (spec.window.y.stride > 1 || spec.window.x.stride > 1) &&
         spec.input[1] / spec.groups % kWidestVector != 0;
}

/// One pass over one piece.
struct PiecePlan {
  Piece piece;
  Primitive kernel, reorder;
  Format filter;               ///< As the kernel wants it.
  Range result;                ///< What it computes of the pass's result.
  bool reuses_filter = false;  ///< The thread's previous piece has left it in that format.
  size_t staged_offset = 0;    ///< Where in the scratch that goes, unless it is written in place.

  PiecePlan(const ops::ConvolutionSpec& spec, const Piece& own, Pass pass) : piece(own) {
    const Problem p(spec, piece);
    const auto with_geometry = [&](const auto&... operands) {
      return std::tuple(operands..., p.strides, p.gaps, p.pads_before, p.pads_after);
    };
    const auto forward = Describe<dnnl::convolution_forward>(
        with_geometry(dnnl::prop_kind::forward_training, kDirect, p.x, p.any_filter, p.bias, p.y),
        BorrowedScratch());
    if (pass == Pass::kForward) {
      kernel = {forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_BIAS}};
      filter = forward.weights_desc();
      result = piece.y;
    } else if (pass == Pass::kInputGradient) {
      const auto backward = Describe<dnnl::convolution_backward_data>(
          with_geometry(kDirect, p.x, p.any_filter, p.y), BorrowedScratch(), forward);
      kernel = {backward, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}};
      filter = backward.weights_desc();
      result = piece.x;
    } else {
      const auto backward = DescribeIf<dnnl::convolution_backward_weights>(
          [&](const char* name) { return !OverrunsScratch(spec, name); },
          with_geometry(kDirect, p.x, p.any_filter, Format(), p.y), BorrowedScratch(), forward);
      kernel = {backward, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}};
      filter = backward.diff_weights_desc();
      result = {0, spec.FilterShape().elements()};
    }
    reorder = pass == Pass::kFilterGradient ? Primitive::Reorder(filter, p.stored_filter)
                                            : Primitive::Reorder(p.stored_filter, filter);
  }
};

/// For each thread, the scratch holds the converted filter and what the primitives need. After that
/// come the results of pieces that overlap or are to be added, as oneDNN can only overwrite.
class OneDnnKernel final : public ConvolutionKernel {
 public:
  OneDnnKernel(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass)
      : loops_(loops), pass_(pass), relu_(spec.relu) {
    const ScopedSingleThread single;
    size_t lent_bytes = 0;
    for (const std::vector<Piece>& pieces : Split(loops, spec)) {
      std::vector<PiecePlan>& share = shares_.emplace_back();
      for (const Piece& piece : pieces) {
        PiecePlan plan(spec, piece, pass);
        plan.reuses_filter = !share.empty() && share.back().filter == plan.filter;
        filter_bytes_ = std::max(filter_bytes_, AlignUp(plan.filter.get_size()));
        lent_bytes =
            std::max({lent_bytes, plan.kernel.scratch_bytes(), plan.reorder.scratch_bytes()});
        in_bands_ = in_bands_ || piece.output[2] < spec.OutputShape()[2];
        share.push_back(std::move(plan));
      }
    }
    thread_bytes_ = filter_bytes_ + AlignUp(lent_bytes);
    scratch_bytes_ = shares_.size() * thread_bytes_;
    if (!Stages(pass == Pass::kFilterGradient || spec.adds_input_grad)) return;
    for (std::vector<PiecePlan>& share : shares_) {
      for (PiecePlan& plan : share) {
        plan.staged_offset = scratch_bytes_;
        scratch_bytes_ += AlignUp(plan.result.count * sizeof(float));
      }
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void Run(const Operands& operands) override {
    const bool stages = Stages(operands.result.adds());
    const Addresses at{operands.first.data(), operands.second.data(), operands.bias.address(),
                       operands.result.tensor.data(), operands.scratch.data<uint8_t>()};
    loops_.Each(std::ssize(shares_), [&](int thread) {
      for (PiecePlan& plan : shares_[thread]) {
        float* const result = stages ? at.Staged(plan) : at.result + plan.result.first;
        RunPiece(plan, at, at.scratch + thread * thread_bytes_, result);
        // oneDNN's own ReLU turns NaN into 0, which would hide that a run has diverged.
        if (pass_ == Pass::kForward && relu_) Rectify(result, plan.result.count);
      }
    });
    if (stages) SumStaged(at, operands.result);
  }

 private:
  struct Addresses {
    float* first;
    float* second;
    void* bias;
    float* result;
    uint8_t* scratch;

    float* Staged(const PiecePlan& plan) const {
      return reinterpret_cast<float*>(scratch + plan.staged_offset);
    }
  };

  /// Whether the pieces' results go through the scratch.
  bool Stages(bool adds) const {
    if (pass_ == Pass::kForward) return false;
    return adds || in_bands_ || (pass_ == Pass::kFilterGradient && shares_.size() > 1);
  }

  void RunPiece(PiecePlan& plan, const Addresses& at, uint8_t* filter, float* result) const {
    const ScopedSingleThread single;
    uint8_t* const lent = filter + filter_bytes_;
    const int64_t x = plan.piece.x.first;
    const int64_t y = plan.piece.y.first;
    if (pass_ == Pass::kFilterGradient) {
      plan.kernel.Run({at.first + x, at.second + y, filter}, lent);
      plan.reorder.Run({filter, result}, lent);
      return;
    }
    if (!plan.reuses_filter) plan.reorder.Run({at.second, filter}, lent);
    if (pass_ == Pass::kInputGradient) {
      plan.kernel.Run({at.first + y, filter, result}, lent);
    } else {
      plan.kernel.Run({at.first + x, filter, result, at.bias}, lent);
    }
  }

  static void Rectify(float* values, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) values[i] = ops::Relu{}(values[i]);
  }

  /// Adds the pieces in their order, whichever thread has computed them.
  void SumStaged(const Addresses& at, const Sink& sink) const {
    const int64_t terms = pass_ == Pass::kFilterGradient ? std::ssize(shares_) : 1;
    loops_.For(sink.tensor.size(), terms, [at, this, adds = sink.adds()](Part part) {
      if (!adds) std::fill(at.result + part.begin, at.result + part.end, 0.0F);
      for (const std::vector<PiecePlan>& share : shares_) {
        for (const PiecePlan& plan : share) {
          const int64_t first = plan.result.first;
          const float* const staged = at.Staged(plan);
          const int64_t end = std::min(part.end, first + plan.result.count);
#pragma omp simd
          for (int64_t i = std::max(part.begin, first); i < end; ++i)
            at.result[i] += staged[i - first];
        }
      }
    });
  }

  ParallelLoops loops_;
  Pass pass_;
  bool relu_;
  std::vector<std::vector<PiecePlan>> shares_;  // One for each thread.
  bool in_bands_ = false;
  size_t filter_bytes_ = 0;
  size_t thread_bytes_ = 0;
  size_t scratch_bytes_ = 0;
};

}  // namespace

KernelPointer ByOneDnn(ParallelLoops loops, const ops::ConvolutionSpec& spec, Pass pass) {
  try {
    return std::make_unique<OneDnnKernel>(loops, spec, pass);
  } catch (const dnnl::error& error) {
    if (error.status == dnnl_out_of_memory) RequireSuccess(error.status);
    Fail("oneDNN cannot convolve {} with filters {}: {}", spec.input, spec.FilterShape(),
         error.what());
  }
}

}  // namespace singa::cpu
