#include "ops/apply.h"

#include <algorithm>

#include "core/check.h"
#include "core/host_mirror.h"
#include "core/strides.h"
#include "ops/eager/tape.h"
#include "ops/eager/temporaries.h"
#include "ops/elementwise/copy.h"
#include "ops/layer_scope.h"

namespace singa::ops {
namespace {

thread_local DispatchScope::Parts current;

constexpr const char* kNoValues =
    "a tensor of Layer::Define has no values, and is of no use outside that call";

Temporaries* TemporariesOn(const std::shared_ptr<Device>& device) {
  const bool lent = current.temporaries != nullptr && current.temporaries->device() == device;
  return lent ? current.temporaries : nullptr;
}

/// Returns a part of an op's workspace. A plan may cut nothing from one that is empty.
Tensor TakeBytes(const Op& op, size_t bytes, const std::shared_ptr<Device>& device) {
  if (bytes == 0 && op.traits().strided) return {};
  Temporaries* const temporaries = TemporariesOn(device);
  const Shape shape{static_cast<int64_t>(bytes)};
  return temporaries != nullptr ? temporaries->Take(shape, {.dtype = DType::kUInt8})
                                : Tensor::Empty(shape, device, DType::kUInt8);
}

Format FormatOf(const Tensor& x) {
  const bool channels_last = !x.IsDense() && x.IsDense(Layout::kChannelsLast);
  return {channels_last ? Layout::kChannelsLast : Layout::kRowMajor, x.dtype()};
}

/// Returns `x` as the op's kernels need it, which may take a copy.
Operand OperandFor(const Op& op, size_t index, Tensor x, Format own) {
  Format format = FormatOf(x);
  if (!op.traits().strided) {
    format = {op.InputFormat(index, format, own).layout, DType::kFloat32};
    if (!x.IsDense(format.layout) || x.dtype() != DType::kFloat32) {
      const Tensor copy = NewResult(x.shape(), x.device(), format.layout);
      ApplyInto(MakeCopyOp(), x, {copy});
      x = copy;
    }
  }
  const bool wants_grad =
      current.tape != nullptr && op.PassesGradient(index) && current.tape->WantsGradient(x);
  return {x.shape(), format, x, {}, wants_grad, Write::kAdd};
}

/// `fresh` is false where the result may take the place of something that has been read.
void Run(std::shared_ptr<Op> op, std::span<const Tensor> inputs, const Sink& result, bool fresh) {
  Format own = FormatOf(result.tensor);
  // A result of one pixel, or of one channel, does not show its layout.
  if (const OpTraits traits = op->traits(); !traits.strided)
    own.layout = traits.layout.value_or(own.layout);
  const std::shared_ptr<Device>& device = result.tensor.device();
  EagerCall call{std::move(op), std::pmr::vector<Operand>(EagerMemory()), device};
  call.operands.reserve(inputs.size() + 1);
  for (const Tensor& x : inputs)
    call.operands.push_back(OperandFor(*call.op, call.operands.size(), x, own));
  call.operands.push_back({result.tensor.shape(), own, result.tensor, {}, false, result.write});
  call.training = current.layer != nullptr && current.layer->training();

  OpContext context = call.Context();
  if (Temporaries* const temporaries = TemporariesOn(device)) context.plans = &temporaries->plans();
  call.memory = call.op->Prepare(context);
  call.saved = TakeBytes(*call.op, call.memory.saved_bytes, device);
  context.workspace = {TakeBytes(*call.op, call.memory.scratch_bytes, device), call.saved};
  RunKernels([op = call.op.get(), &context] { op->Forward(context); });
  if (current.tape != nullptr) current.tape->Record(std::move(call), fresh);
}

}  // namespace

bool LayoutMatters(const Shape& shape) {
  return !SameStrides(shape, DenseStrides(shape, Layout::kRowMajor),
                      DenseStrides(shape, Layout::kChannelsLast));
}

OpContext EagerCall::Context() const {
  const std::span<const Operand> all = operands;
  return {.inputs = all.first(all.size() - 1),
          .outputs = all.last(1),
          .device = device.get(),
          .backward = std::ranges::any_of(all, &Operand::wants_grad),
          .training = training};
}

void EagerCall::Backward() const {
  OpContext context = Context();
  context.workspace = {TakeBytes(*op, memory.scratch_bytes, device), saved};
  op->Backward(context);
}

DispatchScope::DispatchScope(const Parts& parts) : outer_(std::exchange(current, parts)) {
  HostWatcher::Current() = parts.tape;
}

DispatchScope::~DispatchScope() {
  current = outer_;
  HostWatcher::Current() = outer_.tape;
}

LayerScope* FindCurrentLayer() { return current.layer; }

LayerScope& CurrentLayer(const char* function) {
  Require(current.layer != nullptr, "{} can only be called in a layer's Define or ComputeFeature",
          function);
  return *current.layer;
}

std::pmr::memory_resource* EagerMemory() {
  return current.temporaries != nullptr ? &current.temporaries->host_memory()
                                        : std::pmr::new_delete_resource();
}

Tensor Apply(std::shared_ptr<Op> op, std::span<const Tensor> inputs, const Shape& shape) {
  const OpTraits traits = op->traits();
  for (const Tensor& x : inputs) Require(x.defined(), "the tensor is undefined");
  if (std::ranges::any_of(inputs, TensorAccess::IsSymbolic) ||
      (current.tracer != nullptr && traits.effect != OpTraits::Effect::kNone))
    return Emit(std::move(op), inputs, {&shape, 1}).front();

  const Layout layout =
      traits.strided ? Layout::kRowMajor : traits.layout.value_or(Layout::kRowMajor);
  const Tensor result = NewResult(shape, inputs.front().device(), layout);
  Run(std::move(op), inputs, {result}, true);
  return result.IsDense() ? result : Apply(MakeCopyOp(), {&result, 1}, shape);
}

void ApplyInto(std::shared_ptr<Op> op, const Tensor& input, const Sink& sink) {
  Require(!TensorAccess::IsSymbolic(input) && !TensorAccess::IsSymbolic(sink.tensor),
          "Layer::Define cannot store into a tensor; give its result to Graph::AddOutput");
  Run(std::move(op), {&input, 1}, sink, false);
}

std::vector<Tensor> Emit(std::shared_ptr<Op> op, std::span<const Tensor> inputs,
                         std::span<const Shape> outputs) {
  Require(current.tracer != nullptr, "{}", kNoValues);
  return current.tracer->AddNode(std::move(op), inputs, outputs);
}

Tensor NewResult(const Shape& shape, const std::shared_ptr<Device>& device, Layout layout) {
  Temporaries* const temporaries = TemporariesOn(device);
  Tensor result = temporaries != nullptr ? temporaries->Take(shape, {layout})
                                         : Tensor::Empty(shape, device, DType::kFloat32, layout);
  if (current.tape != nullptr) current.tape->AddTemporary(result);
  return result;
}

void RunKernels(const std::function<void()>& work) {
  const DispatchScope kernels({});
  HostMirror::OnDevice(work);
}

}  // namespace singa::ops
