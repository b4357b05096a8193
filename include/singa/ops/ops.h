#pragma once

// Operations on float tensors, on any device. In a layer's Define they add nodes to the net's
// graph, and anywhere else they compute at once. singa derives the gradients of both those, and of
// those that a layer's ComputeFeature calls on its own thread.
//
// Each returns a new row-major tensor, unless it says that it returns a view. Operands must be on
// one device, and may have any strides. A negative axis counts from the end. Any thread may call.
// A misfit throws InputError with the shapes, and a full pool OutOfMemoryError.

#include <array>
#include <utility>
#include <vector>

#include "singa/core/export.h"
#include "singa/core/tensor.h"

namespace singa {

/// An argument that is a tensor or a number. At least one of a call's must be a tensor.
struct TensorOrNumber {
  // NOLINTBEGIN(google-explicit-constructor): converting is its purpose.
  TensorOrNumber(Tensor value) : tensor(std::move(value)) {}
  TensorOrNumber(double value) : is_number(true), number(static_cast<float>(value)) {}
  // NOLINTEND(google-explicit-constructor)

  Tensor tensor;
  bool is_number = false;
  float number = 0;
};

// Making and storing

SINGA_API Tensor Full(const Shape& shape, float value, const std::shared_ptr<Device>& device);
/// A copy with storage of its own.
SINGA_API Tensor Clone(const Tensor& x);
/// A copy through which no gradient goes back.
SINGA_API Tensor Detach(const Tensor& x);
/// Writes `x`, broadcast, into an existing tensor, or its sum over the axes that the sink has
/// fewer of. This is how a result becomes a layer's output or gradient. An empty sink is skipped.
/// The two must be the same view or not overlap at all; Clone `x` first if they might.
SINGA_API void Store(const Tensor& x, const Sink& sink);

// Arithmetic. Shapes are aligned at their last axes, and axes of size 1 are repeated.

SINGA_API Tensor Add(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Subtract(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Multiply(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Divide(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Pow(const TensorOrNumber& base, const TensorOrNumber& exponent);
/// These two keep a NaN. At a tie, each operand gets half the gradient.
SINGA_API Tensor Maximum(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Minimum(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Clamp(const Tensor& x, const TensorOrNumber& low, const TensorOrNumber& high);

inline Tensor operator+(const TensorOrNumber& a, const TensorOrNumber& b) { return Add(a, b); }
inline Tensor operator-(const TensorOrNumber& a, const TensorOrNumber& b) { return Subtract(a, b); }
inline Tensor operator*(const TensorOrNumber& a, const TensorOrNumber& b) { return Multiply(a, b); }
inline Tensor operator/(const TensorOrNumber& a, const TensorOrNumber& b) { return Divide(a, b); }
inline Tensor operator-(const Tensor& x) { return Multiply(x, -1); }

// Functions of each element

SINGA_API Tensor Abs(const Tensor& x);
SINGA_API Tensor Sign(const Tensor& x);
SINGA_API Tensor Floor(const Tensor& x);
/// To the nearest whole number, and at a tie to the even one.
SINGA_API Tensor Round(const Tensor& x);
SINGA_API Tensor Sqrt(const Tensor& x);
SINGA_API Tensor Exp(const Tensor& x);
SINGA_API Tensor Log(const Tensor& x);
SINGA_API Tensor Sin(const Tensor& x);
SINGA_API Tensor Cos(const Tensor& x);
SINGA_API Tensor Atan(const Tensor& x);
SINGA_API Tensor Erf(const Tensor& x);
SINGA_API Tensor Tanh(const Tensor& x);
SINGA_API Tensor Sigmoid(const Tensor& x);
SINGA_API Tensor Relu(const Tensor& x);
SINGA_API Tensor Gelu(const Tensor& x);
SINGA_API Tensor Silu(const Tensor& x);
/// log(1 + exp(x)), without overflow.
SINGA_API Tensor Softplus(const Tensor& x);
/// Silu(gate) * up, for two tensors of one shape.
SINGA_API Tensor SwiGlu(const Tensor& gate, const Tensor& up);

// Comparisons give 1 or 0, and broadcast as arithmetic does.

SINGA_API Tensor Equal(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor NotEqual(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Less(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor LessEqual(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor Greater(const TensorOrNumber& a, const TensorOrNumber& b);
SINGA_API Tensor GreaterEqual(const TensorOrNumber& a, const TensorOrNumber& b);
/// `a` where the condition is not 0, and `b` elsewhere. A NaN or an infinity that is not chosen
/// stays out of the result, and out of the gradients of the element-wise operations that made it.
SINGA_API Tensor Where(const Tensor& condition, const TensorOrNumber& a, const TensorOrNumber& b);

// Reductions. The axis stays, with size 1. Without one, the result is a scalar.

SINGA_API Tensor Sum(const Tensor& x);
SINGA_API Tensor Sum(const Tensor& x, int axis);
SINGA_API Tensor Mean(const Tensor& x);
SINGA_API Tensor Mean(const Tensor& x, int axis);
/// A NaN wins, and of equal elements the first, which alone gets the gradient.
SINGA_API Tensor Max(const Tensor& x);
SINGA_API Tensor Max(const Tensor& x, int axis);
SINGA_API Tensor Min(const Tensor& x);
SINGA_API Tensor Min(const Tensor& x, int axis);
/// The positions of those elements.
SINGA_API Tensor ArgMax(const Tensor& x, int axis);
SINGA_API Tensor ArgMin(const Tensor& x, int axis);

SINGA_API Tensor Softmax(const Tensor& x, int axis = -1);
SINGA_API Tensor LogSoftmax(const Tensor& x, int axis = -1);

/// [..., m, k] times [..., k, n]. The leading axes broadcast.
SINGA_API Tensor MatMul(const Tensor& a, const Tensor& b);

// Shapes. In Define, a view is whatever the net's planner makes of it.

/// One size may be -1, for whatever is left. A view if `x` is row-major, and otherwise a copy.
SINGA_API Tensor Reshape(const Tensor& x, Shape shape);
/// A view with two axes exchanged.
SINGA_API Tensor Transpose(const Tensor& x, int a = -2, int b = -1);
/// A view whose axis i is the axis order[i] of `x`.
SINGA_API Tensor Permute(const Tensor& x, const Shape& order);
/// A view of the positions [begin, end) of one axis.
SINGA_API Tensor Slice(const Tensor& x, int axis, int64_t begin, int64_t end);
SINGA_API Tensor Concat(const std::vector<Tensor>& parts, int axis);
/// Surrounds `x` with `value`. `before` and `after` say by how many positions, for each axis.
SINGA_API Tensor Pad(const Tensor& x, const Shape& before, const Shape& after, float value = 0);

// Indexing. Indices are floats that hold whole numbers, as labels do, so an indexed axis has at
// most 2^24 positions. One out of range is an InputError on the CPU, and gives NaN on a GPU.

/// For axis 1 of a matrix, result[i][j] = x[i][indices[i][j]]. `indices` has the rank of `x`, and
/// on every other axis its size or 1.
SINGA_API Tensor Gather(const Tensor& x, int axis, const Tensor& indices);
/// Whole slices, as an embedding takes rows of its table. The axes of `indices` replace `axis`.
SINGA_API Tensor Take(const Tensor& x, int axis, const Tensor& indices);
/// Adds a last axis of `classes`, which is all 0 for an index out of range.
SINGA_API Tensor OneHot(const Tensor& indices, int64_t classes);
/// The rows of `table` [entries, features], along a new last axis of `ids`.
SINGA_API Tensor Embedding(const Tensor& ids, const Tensor& table);

// The operations of neural nets, with PyTorch's shapes. A bias may be left undefined.

/// x W^T + b along the last axis, for `weight` [outputs, inputs].
SINGA_API Tensor Linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// Each pair is for the height and the width.
struct ConvolutionOptions {
  std::array<int64_t, 2> stride = {1, 1}, padding = {0, 0}, dilation = {1, 1};
  int64_t groups = 1;
  /// The most bytes of workspace for a GPU's kernel. Below 0, singa chooses.
  int64_t workspace_limit = -1;
};

/// For images [batch, channels, height, width] and `weight` [filters, channels / groups, height,
/// width]. It is fastest if the weight's ParamSpec has the layout kChannelsLast.
SINGA_API Tensor Convolution(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                             const ConvolutionOptions& options = {});

struct ConvolutionTransposeOptions {
  std::array<int64_t, 2> stride = {1, 1}, padding = {0, 0}, dilation = {1, 1};
  int64_t groups = 1;
  /// More rows below the result, and columns on its right. Each is less than the stride.
  std::array<int64_t, 2> output_padding = {0, 0};
};

/// The adjoint of the convolution with the same options, for `weight` [channels, filters / groups,
/// height, width]. It enlarges images by the stride.
SINGA_API Tensor ConvolutionTranspose(const Tensor& x, const Tensor& weight,
                                      const Tensor& bias = {},
                                      const ConvolutionTransposeOptions& options = {});

struct ResizeOptions {
  bool nearest = false;  ///< Otherwise it is bilinear, without anti-aliasing.
  /// Whether the centres of the corner pixels stay in place, and not the image's edges.
  bool align_corners = false;
};

/// Gives images that height and width.
SINGA_API Tensor Resize(const Tensor& x, std::array<int64_t, 2> size,
                        const ResizeOptions& options = {});

/// Normalises each sample of x [batch, channels, ...] in so many groups of channels. The weight and
/// the bias are [channels].
SINGA_API Tensor GroupNorm(const Tensor& x, int64_t groups, const Tensor& weight,
                           const Tensor& bias = {}, float epsilon = 1e-5F);

struct PoolingOptions {
  std::array<int64_t, 2> kernel = {2, 2}, stride = {2, 2}, padding = {0, 0};
  bool ceil_mode = false;     ///< Whether a last, partial window is kept.
  bool count_padding = true;  ///< Whether padding counts in the divisor of an average.
};

SINGA_API Tensor MaxPool(const Tensor& x, const PoolingOptions& options = {});
SINGA_API Tensor AveragePool(const Tensor& x, const PoolingOptions& options = {});

/// These two work along the last axis.
SINGA_API Tensor LayerNorm(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                           float epsilon = 1e-5F);
SINGA_API Tensor RmsNorm(const Tensor& x, const Tensor& weight, float epsilon = 1e-5F);
/// x (k + alpha / size * the sum of x^2 over `size` neighbouring channels)^-beta, for an odd size.
SINGA_API Tensor LocalResponseNorm(const Tensor& x, int64_t size, float alpha = 1e-4F,
                                   float beta = 0.75F, float k = 1);

struct AttentionOptions {
  int64_t heads = 1;
  /// Whether a query sees only the keys up to its own position. With fewer queries than keys, the
  /// queries are at the last positions.
  bool causal = false;
  float dropout = 0;  ///< Of the weights, as with Dropout.
  /// Optional: the number of real keys of each sample, or for each key a value that is 0 if it is
  /// padding.
  Tensor padding = {};
  /// If not 0, a causal query sees only so many keys, the last of which is its own.
  int64_t window = 0;
  /// Optional, instead of `padding`: is added to the scores [batch, heads, queries, keys] before
  /// the softmax. Any of its first three axes may have the size 1. It gets no gradient.
  Tensor bias = {};
};

/// softmax(q k^T / sqrt(size)) v for each head. All are [batch, positions, heads * size]. The keys
/// and values may have fewer heads, each of which then serves a run of the queries' heads. The
/// weights are never stored, so memory grows only with the length.
SINGA_API Tensor Attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                           const AttentionOptions& options = {});

/// Rotary positions for `x` [batch, positions, heads * size]. It turns features i and i + size / 2
/// of each head by the position times `frequencies[i]`, which are [size / 2] and get no gradient.
SINGA_API Tensor Rope(const Tensor& x, const Tensor& frequencies);

/// The loss of each row of `scores` [..., classes] against its class in `labels` [...]. A negative
/// label gives 0.
SINGA_API Tensor CrossEntropy(const Tensor& scores, const Tensor& labels);
/// For scores [batch, classes, height, width] and labels [batch, height, width], returns [batch]:
/// the mean over the classes of 1 - (2 sum(p t) + 1) / (sum(p) + sum(t) + 1), where p is the
/// softmax and t is 1 for the label's class. Pixels with a negative label are left out.
SINGA_API Tensor DiceLoss(const Tensor& scores, const Tensor& labels);

// These depend on the step, so only a layer's Define or ComputeFeature may call them. The first
// axis of `x` is the batch. Random numbers are keyed by the seed, the layer's name, the order of
// its calls and the sample's place in the step, so they are the same for any number of workers.

/// In training, zeroes that share of the elements and scales the rest up. Otherwise it gives `x`.
SINGA_API Tensor Dropout(const Tensor& x, float ratio);
/// Random numbers in the shape of `x`: uniform in (0, 1), or standard normal.
SINGA_API Tensor UniformLike(const Tensor& x);
SINGA_API Tensor NormalLike(const Tensor& x);

struct BatchNormOptions {
  float epsilon = 1e-5F;
  float momentum = 0.1F;
};

/// Normalises each channel of [batch, channels] or of images. In training it uses the batch's
/// statistics, and moves the running ones, which are parameters that are a `statistic`. Otherwise,
/// and in a frozen layer, it uses those.
SINGA_API Tensor BatchNorm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                           const Tensor& running_mean, const Tensor& running_variance,
                           const BatchNormOptions& options = {});

}  // namespace singa
