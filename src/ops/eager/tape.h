#pragma once

#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "core/host_watcher.h"
#include "ops/op.h"

namespace singa::ops {

/// An op that has been computed at once, with what its backward pass needs.
struct EagerCall {
  std::shared_ptr<Op> op;
  std::pmr::vector<Operand> operands;  ///< The inputs, and then the one output.
  std::shared_ptr<Device> device = {};
  OpMemory memory = {};
  Tensor saved = {};
  bool training = false;

  OpContext Context() const;
  void Backward() const;
};

/// Records the calls of a forward pass, and runs their gradients in reverse.
///
/// It follows memory, not handles. Each tensor is a view of a buffer, and its gradient is the same
/// view of that buffer's gradient, so reshaping, slicing, transposing and broadcasting need no
/// record. Of an element-wise call, it keeps alive only the values that a gradient reads. Once it
/// has seen a pass, the same again allocates nothing on the host. For one thread.
class Tape final : public HostWatcher {
 public:
  /// Forgets everything.
  void Clear();

  // These come before the first call. Each value is dense, and its gradient lies as it does.
  /// Backward adds to `grad`.
  void AddSource(const Tensor& value, const Tensor& grad);
  /// Backward starts from `grad`, if that is defined, and may change it.
  void AddResult(const Tensor& value, const Tensor& grad);
  /// No gradient goes through what is, or will be, stored here.
  void AddState(const Tensor& value);

  /// Adds memory that holds nothing yet, and may have been another temporary's.
  void AddTemporary(const Tensor& value);
  /// Returns whether a gradient of that tensor would lead to a source.
  bool WantsGradient(const Tensor& tensor) const;
  /// `fresh` is false where the output may take the place of something that has been read.
  void Record(EagerCall call, bool fresh);
  void Assigned(const Tensor& tensor) override;
  void Exposed(const Tensor& tensor) override;
  /// Says that something will write there before Backward.
  void NoteOverwriting(const Tensor& target);

  /// Whether any result was computed from a source, even by an operation without a gradient.
  bool connected() const;
  /// Whether a source, or a value that a gradient reads or passes through, may have been changed
  /// behind its back.
  bool spoiled() const { return spoiled_; }

  /// Runs once after each forward pass. The thread must have no tape meanwhile.
  void Backward();

 private:
  enum class Role : uint8_t { kSource, kResult, kState, kTemporary };

  struct Buffer {
    std::span<std::byte> memory;
    int64_t elements;
    Role role;
    Tensor grad;  ///< A temporary's exists from its last reader to its first writer.
    bool connected = false;
    bool wants_grad = false;
    std::optional<size_t> first_entry;
    Tensor keepsake;  ///< Holds storage that the tape did not see being made.
  };

  /// A view of a buffer.
  struct Place {
    size_t buffer;
    int64_t offset;
    Shape shape;
    Strides strides;
  };

  struct Entry {
    EagerCall call;      ///< It has no op if the host has written the output.
    size_t first_place;  ///< In places_, which has one for each input that wants a gradient.
    Place output;
    bool replaces;  ///< What was in the output's place before gets no gradient from later calls.
  };

  void Add(const Tensor& value, Role role, const Tensor& grad = {});
  std::optional<Place> Find(const Tensor& tensor) const;
  /// Notes that `y` has been written by that call, from something `connected` or not.
  void AddEntry(EagerCall call, const Tensor& y, bool replaces, bool connected);
  Tensor GradientAt(const Place& place, const std::shared_ptr<Device>& device);

  std::vector<Buffer> buffers_;
  std::vector<Entry> entries_;
  std::vector<Place> places_;
  bool spoiled_ = false;
};

}  // namespace singa::ops
