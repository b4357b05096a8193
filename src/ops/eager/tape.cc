#include "ops/eager/tape.h"

#include <algorithm>

#include "core/tensor_access.h"
#include "ops/eager/derivatives.h"
#include "ops/kernels/elementwise.h"
#include "singa/ops/ops.h"

namespace singa::ops {
namespace {

bool Overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.data() < b.data() + b.size() && b.data() < a.data() + a.size();
}

}  // namespace

void Tape::Clear() {
  buffers_.clear();
  entries_.clear();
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

void Tape::NoteOverwriting(const Tensor& target) {
  const auto hit = [&](const Tensor& saved) { return Overlap(MemoryOf(saved), MemoryOf(target)); };
  spoiled_ = spoiled_ || std::ranges::any_of(entries_, [&](const Entry& entry) {
               return hit(entry.a) || hit(entry.b) || hit(entry.y);
             });
}

bool Tape::TakeOperands(const Call& call, Entry& entry) const {
  bool connected = false;
  for (const int operand : {0, 1}) {
    const std::optional<Place> place = Find(operand == 0 ? call.a : call.b);
    if (!place) continue;
    connected = connected || buffers_[place->buffer].connected;
    const Needs needs = NeedsOf(call.op, operand);
    if (!needs.passes || !buffers_[place->buffer].wants_grad) continue;
    (operand == 0 ? entry.da : entry.db) = place;
    if (needs.a) entry.a = call.a;
    if (needs.b) entry.b = call.b;
    if (needs.y) entry.y = call.result.tensor;
  }
  return connected;
}

void Tape::Record(const Call& call) {
  const Tensor& y = call.result.tensor;
  const bool replaces = !call.fresh && !call.result.adds();
  if (y.size() == 0 || (replaces && call.a.IsSameView(y))) return;
  if (!call.fresh) NoteOverwriting(y);

  Entry entry{.op = call.op, .replaces = replaces};
  const bool connected = TakeOperands(call, entry);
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
  if (buffer.role == Role::kState) return;
  if (!entry.da && !entry.db && !(replaces && buffer.wants_grad)) return;
  entry.dy = *result;
  buffer.wants_grad = true;
  if (!buffer.first_entry) buffer.first_entry = entries_.size();
  entries_.push_back(std::move(entry));
}

void Tape::Assigned(const Tensor& tensor) {
  Record({.op = FillOp{}, .result = {tensor}, .fresh = false});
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
    const Entry& entry = entries_.back();
    Buffer& result = buffers_[entry.dy.buffer];
    if (!result.grad.defined()) continue;
    const std::shared_ptr<Device> device = result.grad.device();
    const auto sink = [&](const std::optional<Place>& place) {
      return place ? Sink{GradientAt(*place, device), Write::kAdd} : Sink{};
    };
    const Tensor dy = GradientAt(entry.dy, device);
    if (entry.da || entry.db) {
      Derive(entry.op, {entry.a, entry.b, entry.y, dy, sink(entry.da), sink(entry.db)});
    }
    if (result.first_entry == entries_.size() - 1) {
      result.grad = {};
    } else if (entry.replaces) {
      Fill(dy, 0);
    }
  }
}

}  // namespace singa::ops
