#pragma once

// The one point that every operation passes through. On the symbolic tensors of Layer::Define it
// adds a node to the graph. On any others it computes at once, and records the call on the
// thread's tape if there is one.

#include <functional>
#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <span>
#include <utility>
#include <vector>

#include "core/tensor_access.h"
#include "ops/op.h"

namespace singa::ops {

class LayerScope;
class Tape;
class Temporaries;

/// Collects the nodes of a layer that is being defined.
class Tracer {
 public:
  virtual ~Tracer() = default;

  /// Returns a symbolic tensor for each output. An input that has values becomes a constant.
  virtual std::vector<Tensor> AddNode(std::shared_ptr<Op> op, std::span<const Tensor> inputs,
                                      std::span<const Shape> outputs) = 0;
};

/// While it lives, it gives its thread's operations these parts, any of which may be null.
class DispatchScope {
 public:
  struct Parts {
    Temporaries* temporaries = nullptr;
    Tape* tape = nullptr;
    LayerScope* layer = nullptr;
    Tracer* tracer = nullptr;
  };

  explicit DispatchScope(const Parts& parts);
  DispatchScope(const DispatchScope&) = delete;
  DispatchScope& operator=(const DispatchScope&) = delete;
  ~DispatchScope();

 private:
  Parts outer_;
};

/// Returns where this thread's eager calls take their host memory from.
std::pmr::memory_resource* EagerMemory();

/// Makes an op. In a layer's warm pass, that allocates nothing.
template <typename Kind, typename... Arguments>
std::shared_ptr<Op> MakeOp(Arguments&&... arguments) {
  return std::allocate_shared<Kind>(std::pmr::polymorphic_allocator<Kind>(EagerMemory()),
                                    std::forward<Arguments>(arguments)...);
}

/// Returns the op's one output, which has that shape. If it is computed at once, it is row-major.
Tensor Apply(std::shared_ptr<Op> op, std::span<const Tensor> inputs, const Shape& shape);

/// The same for an op that is made of `arguments`. Inputs after the first are left out from the
/// end for as long as they are undefined.
template <typename Kind, typename... Arguments>
Tensor Apply(std::initializer_list<Tensor> inputs, const Shape& shape, Arguments&&... arguments) {
  std::span present(inputs.begin(), inputs.size());
  while (present.size() > 1 && !present.back().defined())
    present = present.first(present.size() - 1);
  return Apply(MakeOp<Kind>(std::forward<Arguments>(arguments)...), present, shape);
}

/// Computes the op's one output into an existing tensor. Throws InputError in Layer::Define.
void ApplyInto(std::shared_ptr<Op> op, const Tensor& input, const Sink& sink);

/// Adds an op with any number of outputs to the layer that is being defined.
std::vector<Tensor> Emit(std::shared_ptr<Op> op, std::span<const Tensor> inputs,
                         std::span<const Shape> outputs = {});

/// Returns uninitialised floats for a kernel to write, from this thread's temporaries if there are
/// any.
Tensor NewResult(const Shape& shape, const std::shared_ptr<Device>& device,
                 Layout layout = Layout::kRowMajor);

/// Runs kernels on behalf of a public operation, out of the sight of the tape.
void RunKernels(const std::function<void()>& work);

}  // namespace singa::ops
