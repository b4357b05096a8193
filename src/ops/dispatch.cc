#include "ops/dispatch.h"

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/softmax.h"

namespace singa::ops {
namespace {

thread_local Recording* current_recording = nullptr;

void Run(const FillOp& op, const Call& call) { Fill(call.result.tensor, op.value); }
void Run(const CopyOp& /*op*/, const Call& call) { Copy(call.a, call.result); }
void Run(const MatMulOp& /*op*/, const Call& call) { MatMul(call.a, call.b, call.result); }
void Run(const SoftmaxOp& /*op*/, const Call& call) { Softmax(call.a, call.result.tensor); }
void Run(const UnaryFormula& op, const Call& call) { Unary(op, call.a, call.result.tensor); }
void Run(const BinaryFormula& op, const Call& call) { Binary(op, call.a, call.b, call.result); }

}  // namespace

void Dispatch(const Call& call) {
  std::visit([&](const auto& op) { Run(op, call); }, call.op);
  if (current_recording != nullptr) current_recording->calls_.push_back(call);
}

Recording::Recording() : outer_(current_recording) { current_recording = this; }

Recording::~Recording() { current_recording = outer_; }

}  // namespace singa::ops
