#pragma once

#include "ops/kernels/affine.h"
#include "ops/op.h"

namespace singa::ops {

/// An op's weight and bias in the types that its products take. Each is the input itself, the copy
/// that is kept of a constant, or a copy in the op's own memory.
class AffineInputs {
 public:
  struct Types {
    DType weight, bias;
  };

  /// The bias, if there is one, is the input after `weight`. The context must outlive this.
  AffineInputs(const OpContext& context, size_t weight, bool transposed, Types types,
               WorkspaceAllocator& memory);

  /// Brings the copies up to date. It must come before the first product of a forward pass.
  void Round() const;
  const Affine& affine() const { return affine_; }

 private:
  const OpContext& context_;
  size_t weight_;
  Affine affine_;
};

}  // namespace singa::ops
