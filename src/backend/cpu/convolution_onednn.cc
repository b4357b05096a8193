// Convolutions by oneDNN. Images stay channels-last. Filters are small, so each pass converts them
// to or from the format that its kernel prefers.

#include <tuple>

#include "backend/cpu/convolution_kernel.h"
#include "backend/cpu/onednn.h"
#include "core/check.h"
#include "ops/elementwise.h"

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

/// A spec in oneDNN's terms.
struct Problem {
  Format x, y, bias;
  Format stored_filter, any_filter;
  Dims strides, gaps, pads;

  explicit Problem(const ops::ConvolutionSpec& spec)
      : x(ImageFormat(spec.input)),
        y(ImageFormat(spec.OutputShape())),
        strides{spec.window.y.stride, spec.window.x.stride},
        gaps{spec.window.y.dilation - 1, spec.window.x.dilation - 1},
        pads{spec.window.y.pad, spec.window.x.pad} {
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

/// Its scratch holds the converted filter, then what the primitives need, and then a result that is
/// to be added, as oneDNN can only overwrite.
class OneDnnKernel final : public ConvolutionKernel {
 public:
  OneDnnKernel(Team team, const ops::ConvolutionSpec& spec, Pass pass)
      : threads_(team.threads()), spec_(spec), pass_(pass) {
    const ScopedThreadCount scope = UseThreads();
    const Problem p(spec);
    const auto with_geometry = [&](const auto&... operands) {
      return std::tuple(operands..., p.strides, p.gaps, p.pads, p.pads);
    };
    const auto forward = Describe<dnnl::convolution_forward>(
        with_geometry(dnnl::prop_kind::forward_training, kDirect, p.x, p.any_filter, p.bias, p.y),
        BorrowedScratch());

    Format filter;
    if (pass == Pass::kForward) {
      kernel_ = {forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_BIAS}};
      filter = forward.weights_desc();
    } else if (pass == Pass::kInputGradient) {
      const auto backward = Describe<dnnl::convolution_backward_data>(
          with_geometry(kDirect, p.x, p.any_filter, p.y), BorrowedScratch(), forward);
      kernel_ = {backward, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}};
      filter = backward.weights_desc();
      staged_bytes_ = spec.adds_input_grad ? p.x.get_size() : 0;
    } else {
      const auto backward = Describe<dnnl::convolution_backward_weights>(
          with_geometry(kDirect, p.x, p.any_filter, Format(), p.y), BorrowedScratch(), forward);
      kernel_ = {backward, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS}};
      filter = backward.diff_weights_desc();
      staged_bytes_ = p.stored_filter.get_size();
    }
    reorder_ = pass == Pass::kFilterGradient ? Primitive::Reorder(filter, p.stored_filter)
                                             : Primitive::Reorder(p.stored_filter, filter);
    filter_bytes_ = AlignUp(filter.get_size());
    staged_offset_ =
        filter_bytes_ + AlignUp(std::max(kernel_.scratch_bytes(), reorder_.scratch_bytes()));
  }

  size_t scratch_bytes() const override { return staged_offset_ + staged_bytes_; }

  void Run(const Operands& operands) override {
    const auto& [first, second, bias, sink, scratch] = operands;
    const ScopedThreadCount scope = UseThreads();
    void* const filter = scratch.address();
    void* const lent = scratch.data<uint8_t>() + filter_bytes_;
    const Layout layout =
        pass_ == Pass::kFilterGradient ? spec_.filter_layout : Layout::kChannelsLast;
    const Tensor result =
        sink.adds() ? scratch.Carve(staged_offset_, sink.tensor.shape(), DType::kFloat32, layout)
                    : sink.tensor;
    if (pass_ == Pass::kFilterGradient) {
      kernel_.Run({first.data(), second.data(), filter}, lent);
      reorder_.Run({filter, result.data()}, lent);
    } else if (pass_ == Pass::kInputGradient) {
      reorder_.Run({second.data(), filter}, lent);
      kernel_.Run({first.data(), filter, result.data()}, lent);
    } else {
      reorder_.Run({second.data(), filter}, lent);
      kernel_.Run({first.data(), filter, result.data(), bias.address()}, lent);
      // oneDNN's own ReLU turns NaN into 0, which would hide that a run has diverged.
      if (spec_.relu) ops::Unary(ops::Relu{}, result, result);
    }
    ops::Copy(result, sink);
  }

 private:
  ScopedThreadCount UseThreads() const {
    // There oneDNN would get one thread, and wait for the others for ever.
    Require<Error>(
        threads_ == 1 || omp_in_parallel() == 0,
        "a net that runs inside an OpenMP parallel region needs a device with threads = 1");
    return ScopedThreadCount(threads_);
  }

  int threads_;
  ops::ConvolutionSpec spec_;
  Pass pass_;
  Primitive kernel_, reorder_;
  size_t filter_bytes_ = 0;
  size_t staged_offset_ = 0;
  size_t staged_bytes_ = 0;
};

}  // namespace

KernelPointer ByOneDnn(Team team, const ops::ConvolutionSpec& spec, Pass pass) {
  try {
    return std::make_unique<OneDnnKernel>(team, spec, pass);
  } catch (const dnnl::error& error) {
    Fail("oneDNN cannot convolve {} with filters {}: {}", spec.input, spec.FilterShape(),
         error.what());
  }
}

}  // namespace singa::cpu
