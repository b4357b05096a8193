#pragma once

// The one point that every public operation passes through, so that it can be recorded.

#include <variant>

#include "ops/kernels/formulas.h"
#include "ops/kernels/indexing.h"
#include "singa/core/tensor.h"

namespace singa::ops {

class Tape;
class Temporaries;

struct FillOp {
  float value;
};
struct CopyOp {};  ///< Broadcasts or sums, as the sink's shape asks.
struct DetachOp {};
struct MatMulOp {};
struct SoftmaxOp {};
struct GatherOp {};
struct ScatterOp {};  ///< It has no gradient.

using Op = std::variant<FillOp, CopyOp, DetachOp, MatMulOp, SoftmaxOp, GatherOp, ScatterOp, Extreme,
                        UnaryFormula, BinaryFormula>;

/// An operation as plain data.
struct Call {
  Op op;
  Tensor a, b;  ///< As many as the operation takes.
  Sink result;
  /// False where the result may take the place of something that has been read.
  bool fresh = true;
};

/// Runs the call, and adds it to this thread's tape if there is one.
void Dispatch(const Call& call);

/// Uninitialised floats for a call to write, from this thread's temporaries if there are any.
Tensor NewResult(const Shape& shape, const std::shared_ptr<Device>& device);

/// Dispatches a call with a new result.
Tensor Compute(const Op& op, const Shape& shape, const Tensor& a, const Tensor& b = {});

/// While it lives, it gives its thread's operations these two, either of which may be null.
class DispatchScope {
 public:
  DispatchScope(Temporaries* temporaries, Tape* tape);
  DispatchScope(const DispatchScope&) = delete;
  DispatchScope& operator=(const DispatchScope&) = delete;
  ~DispatchScope();

 private:
  Temporaries* outer_temporaries_;
  Tape* outer_tape_;
};

}  // namespace singa::ops
