#pragma once

// The one vocabulary of operations. Built-in layers, users' layers and the public functions of
// singa/ops/ops.h all compute through an Op.

#include <any>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/check.h"
#include "ops/runtime/packing.h"
#include "ops/runtime/plan.h"
#include "ops/runtime/used_rows.h"
#include "singa/core/tensor.h"

namespace singa::onnx {
class Writer;
using Names = std::vector<std::string>;
}  // namespace singa::onnx

namespace singa::ops {

class Int8Weight;
class RoundedWeight;

/// How a dense tensor is stored.
struct Format {
  Layout layout = Layout::kRowMajor;
  DType dtype = DType::kFloat32;

  bool operator==(const Format&) const = default;
};

/// Returns false if both layouts put the elements of that shape in the same places.
bool LayoutMatters(const Shape& shape);

/// One input or output of an op. Its tensors are undefined until the first pass.
struct Operand {
  Shape shape;
  Format format = {};
  Tensor data = {}, grad = {};
  bool wants_grad = false;
  /// How an input's gradient is written, or an output's value.
  Write write = Write::kOverwrite;
  /// Null unless the op gathers this input's rows, and is all that ever writes its gradient.
  UsedRows* used_rows = nullptr;
  /// Null unless it is a weight by which products are to multiply in 8 bits.
  Int8Weight* int8 = nullptr;
  /// Null unless it is a float32 parameter that never changes, on a device that keeps bfloat16.
  RoundedWeight* rounded = nullptr;
};

/// Keeps the plans of ops that are made anew in every step. For one thread.
class PlanCache {
 public:
  template <typename Kind, typename Spec>
  std::shared_ptr<Kind> Get(Device& device, const Spec& spec) {
    constexpr size_t kMostPlans = 256;
    for (const auto& [key, plan] : plans_) {
      const Spec* const known = std::any_cast<Spec>(&key);
      if (known != nullptr && *known == spec) return std::static_pointer_cast<Kind>(plan);
    }
    if (plans_.size() == kMostPlans) plans_.erase(plans_.begin());
    std::shared_ptr<Kind> plan = Kind::Make(device, spec);
    plans_.emplace_back(spec, plan);
    return plan;
  }

 private:
  std::vector<std::pair<std::any, std::shared_ptr<Plan>>> plans_;
};

/// All that an op sees of its place in a graph, or of an eager call.
struct OpContext {
  std::span<const Operand> inputs, outputs;
  Device* device = nullptr;
  PlanCache* plans = nullptr;  ///< Null in a graph, where an op keeps its own plan.
  /// Null unless the op works on packed tokens. Its operands then have another length in each pass,
  /// which is at most the one that it was prepared for.
  const Packing* packing = nullptr;
  Workspace workspace = {};
  bool may_fuse = true;    ///< Whether it may use a fused kernel.
  bool backward = false;   ///< Whether Backward will be called.
  bool training = false;   ///< What the last forward pass was told.
  bool repeating = false;  ///< Whether this forward pass recomputes what an earlier one has done.

  const Tensor& input(size_t index = 0) const { return inputs[index].data; }
  /// Returns an undefined tensor for an input that is left out, such as a bias.
  Tensor optional_input(size_t index) const {
    return index < inputs.size() ? input(index) : Tensor();
  }
  const Shape& input_shape(size_t index = 0) const { return inputs[index].shape; }
  const Tensor& output(size_t index = 0) const { return outputs[index].data; }
  const Tensor& output_grad(size_t index = 0) const { return outputs[index].grad; }
  const Shape& output_shape(size_t index = 0) const { return outputs[index].shape; }
  /// The element type of the first output.
  DType dtype() const { return outputs[0].format.dtype; }

  bool wants_grad(size_t index) const { return index < inputs.size() && inputs[index].wants_grad; }
  /// Returns an empty sink unless that input's gradient is wanted.
  Sink input_grad(size_t index = 0) const {
    return wants_grad(index) ? Sink{inputs[index].grad, inputs[index].write} : Sink{};
  }

  template <typename Kind, typename Spec>
  std::shared_ptr<Kind> PlanFor(const Spec& spec) const {
    return plans != nullptr ? plans->Get<Kind>(*device, spec) : Kind::Make(*device, spec);
  }
};

/// What the passes must know of an op before it is prepared.
struct OpTraits {
  enum class Effect : uint8_t {
    kNone,    ///< Its outputs depend only on its inputs, so it is folded if they are constants.
    kVaries,  ///< They also depend on the step, or on whether the net is training.
    kWrites,  ///< It changes something else too, so it is neither dropped nor recomputed.
  };
  enum class Gradient : uint8_t {
    kPassedOn,   ///< Backward runs if a gradient reaches an output, and an input wants one.
    kStarts,     ///< It is a loss, so Backward runs if an input wants a gradient.
    kEstimated,  ///< As kStarts, but what it writes is no derivative of a value.
    kExchanged,  ///< Backward always runs, as another worker waits for it.
  };

  std::string_view name;
  /// That of its 4-D inputs and outputs. Nothing means that of its inputs.
  std::optional<Layout> layout = Layout::kRowMajor;
  /// Its element type at the precision kBF16. Nothing means bfloat16 if all its inputs are.
  std::optional<DType> mixed_dtype = DType::kFloat32;
  /// Whether that holds even where a result depends on it.
  bool pins_dtype = false;
  /// Whether its output, though float32, does not keep a reader from working in bfloat16.
  bool may_be_rounded = false;
  /// Whether its kernels take any strides, and either type in each operand.
  bool strided = false;
  Effect effect = Effect::kNone;
  Gradient gradient = Gradient::kPassedOn;
  /// Whether it only queues work on its device, and the same in every step.
  bool replayable = true;
  /// Whether an output's row may depend on other rows of its first input.
  bool mixes_rows = false;
  /// Whether each place along its output's second axis depends only on that place of its inputs.
  bool per_position = false;
  /// Whether it also works on packed tokens, as OpContext::packing describes.
  bool packs = false;
  /// Whether it makes a row for each sequence of them, so that its output is not packed.
  bool ends_packing = false;
  /// Whether a second forward pass is cheap, and needs only what its backward pass reads anyway.
  bool cheap = false;
};

/// How an op uses memory. The defaults are safe for any op.
struct OpMemory {
  static constexpr uint64_t kAllInputs = ~uint64_t{0};

  enum class Output : uint8_t {
    kSeparate,
    kInPlace,  ///< Output 0 may be written over input 0.
    kView,     ///< Output 0 has the bytes of input 0, so they may be one tensor.
  };

  /// A bit for each input whose value Backward reads. The last bit stands for all later inputs.
  uint64_t reads_inputs = kAllInputs;
  bool reads_outputs = true;
  Output output = Output::kSeparate;
  /// The input whose gradient may be written over that of output 0.
  std::optional<size_t> grad_in_place = {};
  size_t scratch_bytes = 0;
  size_t saved_bytes = 0;
  /// Whether Backward adds to every input's gradient, whatever the sinks say.
  bool only_adds = false;
  /// Whether Backward reads the gradients of all outputs, even where none has arrived.
  bool reads_output_grads = true;

  bool ReadsInput(size_t index) const {
    return (reads_inputs >> (index < 63 ? index : 63) & 1) != 0;
  }
};

/// Returns the bit of OpMemory::reads_inputs for that input if `read`, and otherwise 0.
constexpr uint64_t InputBit(size_t index, bool read = true) {
  return read ? uint64_t{1} << index : 0;
}

/// An operation that the op before it may be able to do on its way out.
enum class Epilogue : uint8_t {
  kNone,
  kAdd,  ///< Of one more tensor of the same shape, which becomes that op's last input.
  kRelu,
  kRelu6,
  kTanhGelu,  ///< Only in bfloat16.
};

/// How a linear map stores its weight.
enum class WeightOrder : uint8_t { kOutputsFirst, kInputsFirst };

/// One operation with its attributes. The function that makes it checks the shapes and finds those
/// of the outputs. An instance serves one place in a graph, or one eager call.
class Op {
 public:
  Op() = default;
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  virtual ~Op() = default;

  virtual OpTraits traits() const = 0;
  /// Returns the format in which it takes an input that comes as `offered`. `own` is its outputs'.
  virtual Format InputFormat(size_t /*input*/, Format /*offered*/, Format own) const { return own; }
  /// Returns whether it takes that row-major input in the type that it is stored in: a frozen
  /// parameter as bfloat16, or a field as int64. Otherwise it gets a copy as float32.
  virtual bool TakesAsStored(size_t /*input*/, DType /*stored*/, Format /*own*/,
                             const Device& /*device*/) const {
    return false;
  }
  virtual bool PassesGradient(size_t /*input*/) const { return true; }
  /// Returns whether it reads only some rows of that input, and keeps up its Operand::used_rows.
  virtual bool GathersRows(size_t /*input*/) const { return false; }

  /// Makes any plan, once the formats and the wanted gradients are known.
  virtual OpMemory Prepare(const OpContext& context) = 0;
  virtual void Forward(const OpContext& context) = 0;
  /// Writes each input's gradient to its sink. It may change the outputs' gradients.
  virtual void Backward(const OpContext& context) = 0;
  /// Writes its ONNX form, and returns the outputs. Returns none if it has no such form.
  virtual onnx::Names Export(onnx::Writer& out) const = 0;

  virtual Epilogue AsEpilogue(const OpContext& /*context*/) const { return Epilogue::kNone; }
  /// Returns true if this op will do the epilogue too from now on.
  virtual bool TryFuse(Epilogue /*epilogue*/) { return false; }

  /// Returns nothing unless it is a linear map whose inputs are x, a weight and optionally a bias.
  virtual std::optional<WeightOrder> AsLinear() const { return std::nullopt; }
  /// For an op that reads scores as its first input: returns one that reads only those of
  /// Packing::scored, or null. With `head`, that one computes them too. It then takes the linear
  /// map's x as its first input, and the weight and bias after its others.
  virtual std::shared_ptr<Op> ForPackedScores(const OpContext& /*context*/,
                                              std::optional<WeightOrder> /*head*/) const {
    return nullptr;
  }

  // For estimates, which are made without a device's plans.

  /// The multiplications and additions of one forward pass, if they are worth counting.
  virtual double flops(const OpContext& /*context*/) const { return 0; }
  /// Returns about what Prepare would. An op whose Prepare does more than add up sizes overrides
  /// it.
  virtual OpMemory EstimateMemory(const OpContext& context) { return Prepare(context); }
  /// Returns about the scratch of its plan, for a worker that has so many bytes of its first two
  /// inputs.
  virtual double EstimatePlanBytes(double /*first*/, double /*second*/) const { return 0; }
  /// The bytes that workers sum in each pass, if this op itself keeps their statistics alike.
  virtual std::optional<size_t> summed_bytes() const { return std::nullopt; }

  /// Names the kernels that Prepare has chosen, if it had a choice.
  virtual std::string kernels() const { return {}; }
};

/// The base of an op whose outputs do not change when an input changes a little.
class NonDifferentiableOp : public Op {
 public:
  bool PassesGradient(size_t /*input*/) const final { return false; }
  void Backward(const OpContext& /*context*/) final {}
};

/// For an op's InputFormat: its first input is in its own format, and its weights are row-major
/// float32.
inline Format WithFloatWeights(size_t input, Format own) { return input == 0 ? own : Format(); }

}  // namespace singa::ops
