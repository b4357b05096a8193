#include "ops/eager/tape.h"

#include <algorithm>

#include "core/tensor_access.h"
#include "ops/apply.h"
#include "ops/kernels/elementwise.h"
#include "singa/ops/ops.h"

namespace singa::ops {
namespace {

bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

/// Returns whether the call's backward pass reads the value of that operand.
bool IsReadBack(const EagerCall& call, size_t operand) {
  return operand + 1 < call.operands.size() ? call.memory.ReadsInput(operand)
                                            : call.memory.reads_outputs;
}

}  // namespace

void Tape::Clear() {
  buffers_.clear();
  entries_.clear();
  places_.clear();
  spoiled_ = false;
}

void Tape::Add(const Tensor& value, Role role, const Tensor& grad) {
  const bool source = role == Role::kSource;
  buffers_.push_back({MemoryOf(value), ExtentOf(value), role, grad, source, source});
}

void Tape::AddSource(const Tensor& value, const Tensor& grad) { Add(value, Role::kSource, grad); }
void Tape::AddResult(const Tensor& value, const Tensor& grad) { Add(value, Role::kResult, grad); }
void Tape::AddState(const Tensor& value) { Add(value, Role::kState); }
void Tape::AddTemporary(const Tensor& value) { Add(value, Role::kTemporary); }

std::optional<Tape::Place> Tape::Find(const Tensor& tensor) const {
  if (tensor.size() == 0) return std::nullopt;
  const std::span<std::byte> first(static_cast<std::byte*>(tensor.address()), 1);
  // The latest buffer at an address is the one that is alive.
  for (size_t i = buffers_.size(); i-- > 0;) {
    if (!Overlap(buffers_[i].memory, first)) continue;
    const int64_t offset = (first.data() - buffers_[i].memory.data()) / SizeOf(tensor.dtype());
    return Place{i, offset, tensor.shape(), tensor.strides()};
  }
  return std::nullopt;
}

bool Tape::WantsGradient(const Tensor& tensor) const {
  const std::optional<Place> place = Find(tensor);
  return place && buffers_[place->buffer].wants_grad;
}

void Tape::NoteOverwriting(const Tensor& target) {
  for (const Entry& entry : entries_) {
    const EagerCall& call = entry.call;
    for (size_t i = 0; i < call.operands.size(); ++i) {
      spoiled_ = spoiled_ || (IsReadBack(call, i) &&
                              Overlap(MemoryOf(call.operands[i].data), MemoryOf(target)));
    }
  }
}

void Tape::Record(EagerCall call, bool fresh) {
  const Tensor y = call.operands.back().data;
  const bool replaces = !fresh && call.operands.back().write == Write::kOverwrite;
  if (y.size() == 0 || (replaces && call.operands.front().data.IsSameView(y))) return;
  if (!fresh) NoteOverwriting(y);
  const bool connected = std::ranges::any_of(call.Context().inputs, [&](const Operand& x) {
    const std::optional<Place> place = Find(x.data);
    return place && buffers_[place->buffer].connected;
  });
  AddEntry(call.Context().backward ? std::move(call) : EagerCall(), y, replaces, connected);
}

void Tape::Assigned(const Tensor& tensor) {
  NoteOverwriting(tensor);
  AddEntry({}, tensor, true, false);
}

void Tape::AddEntry(EagerCall call, const Tensor& y, bool replaces, bool connected) {
  if (connected && !Find(y)) {
    const Tensor whole = TensorAccess::Whole(y);
    AddTemporary(whole);
    buffers_.back().keepsake = whole;
  }
  const std::optional<Place> result = Find(y);
  if (!result) return;
  Buffer& buffer = buffers_[result->buffer];
  spoiled_ = spoiled_ || buffer.role == Role::kSource;
  buffer.connected = buffer.connected || connected;
  if (buffer.role == Role::kState || (!call.op && !(replaces && buffer.wants_grad))) return;
  buffer.wants_grad = true;
  if (!buffer.first_entry) buffer.first_entry = entries_.size();

  const size_t first_place = places_.size();
  for (size_t i = 0; i < call.operands.size(); ++i) {
    Operand& operand = call.operands[i];
    if (operand.wants_grad) places_.push_back(Find(operand.data).value_or(Place()));
    // Other kernels look at the shape of a tensor whose value they do not read.
    if (call.op->traits().strided && !IsReadBack(call, i)) operand.data = {};
  }
  entries_.push_back({std::move(call), first_place, *result, replaces});
}

void Tape::Exposed(const Tensor& tensor) {
  const std::optional<Place> place = Find(tensor);
  const Buffer* const buffer = place ? &buffers_[place->buffer] : nullptr;
  if (buffer != nullptr && (buffer->role == Role::kSource || buffer->role == Role::kState)) return;
  NoteOverwriting(tensor);
  spoiled_ = spoiled_ || (buffer != nullptr && buffer->wants_grad);
}

bool Tape::connected() const {
  return std::ranges::any_of(buffers_, [](const Buffer& buffer) {
    return buffer.role == Role::kResult && buffer.connected;
  });
}

Tensor Tape::GradientAt(const Place& place, const std::shared_ptr<Device>& device) {
  Buffer& buffer = buffers_[place.buffer];
  if (!buffer.grad.defined()) buffer.grad = Full({buffer.elements}, 0, device);
  return TensorAccess::View(buffer.grad, place.shape, place.strides, place.offset);
}

void Tape::Backward() {
  for (; !entries_.empty(); entries_.pop_back()) {
    Entry& entry = entries_.back();
    Buffer& result = buffers_[entry.output.buffer];
    if (!result.grad.defined()) continue;
    const std::shared_ptr<Device> device = result.grad.device();
    const Tensor dy = GradientAt(entry.output, device);
    if (entry.call.op) {
      size_t place = entry.first_place;
      for (Operand& operand : entry.call.operands) {
        if (operand.wants_grad) operand.grad = GradientAt(places_[place++], device);
      }
      entry.call.operands.back().grad = dy;
      entry.call.Backward();
    }
    if (result.first_entry == entries_.size() - 1) {
      result.grad = {};
    } else if (entry.replaces) {
      Fill(dy, 0);
    }
  }
}

}  // namespace singa::ops
