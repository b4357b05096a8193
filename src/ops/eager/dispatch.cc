#include "ops/eager/dispatch.h"

#include <utility>

#include "core/host_mirror.h"
#include "ops/eager/tape.h"
#include "ops/eager/temporaries.h"
#include "ops/kernels/elementwise.h"
#include "ops/kernels/matmul.h"
#include "ops/kernels/softmax.h"

namespace singa::ops {
namespace {

thread_local Temporaries* current_temporaries = nullptr;
thread_local Tape* current_tape = nullptr;

void Run(const FillOp& op, const Call& call) { Fill(call.result.tensor, op.value); }
void Run(const CopyOp& /*op*/, const Call& call) { Copy(call.a, call.result); }
void Run(const DetachOp& /*op*/, const Call& call) { Copy(call.a, call.result); }
void Run(const MatMulOp& /*op*/, const Call& call) { MatMul(call.a, call.b, call.result); }
void Run(const SoftmaxOp& /*op*/, const Call& call) { Softmax(call.a, call.result.tensor); }
void Run(const GatherOp& /*op*/, const Call& call) { Gather(call.a, call.b, call.result.tensor); }
void Run(const ScatterOp& /*op*/, const Call& call) {
  ScatterAdd(call.a, call.b, call.result.tensor);
}
void Run(Extreme op, const Call& call) { FindExtremes(op, call.a, call.result.tensor); }
void Run(const UnaryFormula& op, const Call& call) { Unary(op, call.a, call.result.tensor); }
void Run(const BinaryFormula& op, const Call& call) { Binary(op, call.a, call.b, call.result); }

}  // namespace

void Dispatch(const Call& call) {
  {
    const DispatchScope kernel(nullptr, nullptr);
    HostMirror::OnDevice([&] { std::visit([&](const auto& op) { Run(op, call); }, call.op); });
  }
  if (current_tape != nullptr) current_tape->Record(call);
}

Tensor NewResult(const Shape& shape, const std::shared_ptr<Device>& device) {
  const bool lent = current_temporaries != nullptr && current_temporaries->device() == device;
  Tensor result = lent ? current_temporaries->Take(shape) : Tensor::Empty(shape, device);
  if (current_tape != nullptr) current_tape->AddTemporary(result);
  return result;
}

Tensor Compute(const Op& op, const Shape& shape, const Tensor& a, const Tensor& b) {
  Tensor result = NewResult(shape, a.device());
  Dispatch({op, a, b, {result}});
  return result;
}

DispatchScope::DispatchScope(Temporaries* temporaries, Tape* tape)
    : outer_temporaries_(std::exchange(current_temporaries, temporaries)),
      outer_tape_(std::exchange(current_tape, tape)) {
  HostWatcher::Current() = tape;
}

DispatchScope::~DispatchScope() {
  current_temporaries = outer_temporaries_;
  HostWatcher::Current() = current_tape = outer_tape_;
}

}  // namespace singa::ops
