// Convolutions by oneDNN. Images stay channels-last. Filters are small, so each pass converts them
// to or from the format that its kernel prefers.

#include <optional>
#include <tuple>

#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/filter_gradient.h"
#include "backend/cpu/onednn.h"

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

/// One of the three passes, with the conversion of its filter. Its scratch holds the converted
/// filter, then what the primitives need, then `staged_bytes` for a result that is to be added.
struct Pass {
  Primitive kernel, reorder;
  size_t filter_bytes = 0;
  size_t staged_bytes = 0;

  size_t staged_offset() const {
    return AlignUp(filter_bytes) +
           AlignUp(std::max(kernel.scratch_bytes(), reorder.scratch_bytes()));
  }
  size_t scratch_bytes() const { return staged_offset() + staged_bytes; }
  static void* filter(const Workspace& workspace) { return workspace.scratch.address(); }
  void* scratch(const Workspace& workspace) const {
    return workspace.scratch.data<uint8_t>() + AlignUp(filter_bytes);
  }
};

class OneDnnConvolution final : public ops::ConvolutionPlan {
 public:
  OneDnnConvolution(Team team, const ops::ConvolutionSpec& spec)
      : threads_(team.threads()), spec_(spec) {
    const ScopedThreadCount scope = UseThreads();
    const Problem p(spec);
    const auto geometry = std::tuple(p.strides, p.gaps, p.pads, p.pads);

    const auto forward = Describe<dnnl::convolution_forward>(
        std::tuple_cat(
            std::tuple(dnnl::prop_kind::forward_training, kDirect, p.x, p.any_filter, p.bias, p.y),
            geometry),
        BorrowedScratch());
    forward_ = {{forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}},
                Primitive::Reorder(p.stored_filter, forward.weights_desc()),
                forward.weights_desc().get_size()};

    if (spec.input_grad) {
      const auto pass = Describe<dnnl::convolution_backward_data>(
          std::tuple_cat(std::tuple(kDirect, p.x, p.any_filter, p.y), geometry), BorrowedScratch(),
          forward);
      input_ = {{pass, {DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_SRC}},
                Primitive::Reorder(p.stored_filter, pass.weights_desc()),
                pass.weights_desc().get_size(),
                spec.adds_input_grad ? p.x.get_size() : 0};
    }
    if (spec.param_grads && !HasAvx512Kernels() && FilterGradient::Suits(team, spec)) {
      own_params_.emplace(team, spec);
    } else if (spec.param_grads) {
      const auto pass = Describe<dnnl::convolution_backward_weights>(
          std::tuple_cat(std::tuple(kDirect, p.x, p.any_filter, p.bias, p.y), geometry),
          BorrowedScratch(), forward);
      params_ = {
          {pass, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS}},
          Primitive::Reorder(pass.diff_weights_desc(), p.stored_filter),
          pass.diff_weights_desc().get_size(),
          AlignUp(p.stored_filter.get_size()) + spec.filters * sizeof(float)};
    }
  }

  size_t scratch_bytes() const override {
    return std::max({forward_.scratch_bytes(), input_.scratch_bytes(),
                     own_params_ ? own_params_->scratch_bytes() : params_.scratch_bytes()});
  }

  void Forward(const Tensor& x, const Tensor& filter, const Tensor& bias, const Tensor& y,
               const Workspace& workspace) override {
    const ScopedThreadCount scope = UseThreads();
    void* const scratch = forward_.scratch(workspace);
    forward_.reorder.Run({filter.data(), Pass::filter(workspace)}, scratch);
    forward_.kernel.Run({x.data(), Pass::filter(workspace), bias.address(), y.data()}, scratch);
    // oneDNN's own ReLU turns NaN into 0, which would hide that a run has diverged.
    if (spec_.relu) ops::Unary(ops::Relu{}, y, y);
  }

  void BackwardInput(const Tensor& filter, const Tensor& dy, const Sink& dx,
                     const Workspace& workspace) override {
    const ScopedThreadCount scope = UseThreads();
    void* const scratch = input_.scratch(workspace);
    const Tensor result =
        Destination(dx, workspace, input_.staged_offset(), spec_.input, Layout::kChannelsLast);
    input_.reorder.Run({filter.data(), Pass::filter(workspace)}, scratch);
    input_.kernel.Run({dy.data(), Pass::filter(workspace), result.data()}, scratch);
    ops::Copy(result, dx);
  }

  void BackwardParams(const Tensor& x, const Tensor& dy, const Sink& dfilter, const Sink& dbias,
                      const Workspace& workspace) override {
    if (own_params_) {
      own_params_->Run(x, dy, dfilter, dbias, workspace);
      return;
    }
    const ScopedThreadCount scope = UseThreads();
    void* const scratch = params_.scratch(workspace);
    const size_t offset = params_.staged_offset();
    const Tensor filter =
        Destination(dfilter, workspace, offset, spec_.FilterShape(), spec_.filter_layout);
    const Tensor bias = Destination(dbias, workspace, offset + AlignUp(filter.bytes()),
                                    {spec_.filters}, Layout::kRowMajor);
    params_.kernel.Run({x.data(), dy.data(), Pass::filter(workspace), bias.data()}, scratch);
    params_.reorder.Run({Pass::filter(workspace), filter.data()}, scratch);
    ops::Copy(filter, dfilter);
    ops::Copy(bias, dbias);
  }

 private:
  ScopedThreadCount UseThreads() const {
    // There oneDNN would get one thread, and wait for the others for ever.
    Require<Error>(
        threads_ == 1 || omp_in_parallel() == 0,
        "a net that runs inside an OpenMP parallel region needs a device with threads = 1");
    return ScopedThreadCount(threads_);
  }

  /// oneDNN can only overwrite a gradient, so any other result is staged in the scratch.
  static Tensor Destination(const Sink& sink, const Workspace& workspace, size_t offset,
                            const Shape& shape, Layout layout) {
    if (sink && !sink.adds()) return sink.tensor;
    return workspace.scratch.Carve(offset, shape, DType::kFloat32, layout);
  }

  int threads_;
  ops::ConvolutionSpec spec_;
  Pass forward_, input_, params_;
  std::optional<FilterGradient> own_params_;  // Stands in for params_.
};

}  // namespace

std::unique_ptr<ops::ConvolutionPlan> CpuBackend::PlanConvolution(
    const ops::ConvolutionSpec& spec) {
  try {
    return std::make_unique<OneDnnConvolution>(team_, spec);
  } catch (const dnnl::error& error) {
    Fail("oneDNN cannot convolve {} with filters {}: {}", spec.input, spec.FilterShape(),
         error.what());
  }
}

}  // namespace singa::cpu
