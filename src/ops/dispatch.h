#pragma once

// The one point that every public operation passes through, so that it can be recorded.

#include <variant>
#include <vector>

#include "ops/formulas.h"
#include "singa/core/tensor.h"

namespace singa::ops {

struct FillOp {
  float value;
};
struct CopyOp {};  ///< Broadcasts or sums, as the sink's shape asks.
struct MatMulOp {};
struct SoftmaxOp {};

/// An operation as plain data, which can be run again.
struct Call {
  std::variant<FillOp, CopyOp, MatMulOp, SoftmaxOp, UnaryFormula, BinaryFormula> op;
  Tensor a, b;  ///< As many as the operation takes.
  Sink result;
};

/// Runs the call, and adds it to this thread's Recording if there is one.
void Dispatch(const Call& call);

/// While it lives, collects the calls that its thread dispatches. The innermost one gets them.
class Recording {
 public:
  Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  const std::vector<Call>& calls() const { return calls_; }

 private:
  friend void Dispatch(const Call& call);

  Recording* outer_;
  std::vector<Call> calls_;
};

}  // namespace singa::ops
