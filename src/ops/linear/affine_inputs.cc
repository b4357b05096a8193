#include "ops/linear/affine_inputs.h"

#include "ops/runtime/rounded_weight.h"

namespace singa::ops {
namespace {

Tensor InType(const OpContext& context, size_t input, DType type, WorkspaceAllocator& memory) {
  if (input >= context.inputs.size()) return {};
  const Operand& operand = context.inputs[input];
  if (type == DType::kFloat32 || operand.format.dtype == type) return operand.data;
  return operand.rounded != nullptr ? operand.rounded->Reserve() : memory.Take(operand.shape, type);
}

void RoundInto(const OpContext& context, size_t input, const Tensor& copy) {
  if (!copy.defined() || copy.dtype() == context.input(input).dtype()) return;
  if (RoundedWeight* const kept = context.inputs[input].rounded) {
    kept->Refresh();
  } else {
    Copy(context.input(input), {copy});
  }
}

}  // namespace

AffineInputs::AffineInputs(const OpContext& context, size_t weight, bool transposed, Types types,
                           WorkspaceAllocator& memory)
    : context_(context),
      weight_(weight),
      affine_{InType(context, weight, types.weight, memory),
              InType(context, weight + 1, types.bias, memory), transposed,
              context.inputs[weight].int8, context.may_fuse} {}

void AffineInputs::Round() const {
  RoundInto(context_, weight_, affine_.weight);
  RoundInto(context_, weight_ + 1, affine_.bias);
}

}  // namespace singa::ops
