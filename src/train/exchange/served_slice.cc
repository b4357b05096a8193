#include "train/exchange/served_slice.h"

#include <cstring>

#include "singa/ops/ops.h"

namespace singa {
namespace {

std::vector<float> FloatsIn(const Msg& msg) {
  std::vector<float> values(msg.frame_size() / sizeof(float));
  std::memcpy(values.data(), msg.frame_data(), msg.frame_size());
  return values;
}

}  // namespace

ServedSlice::ServedSlice(const ParamSlice& slice, const UpdateRecipe& recipe,
                         const std::shared_ptr<Device>& cpu, int64_t updates, bool copy)
    : recipe_(recipe),
      value_(Full({slice.size()}, 0, cpu)),
      base_(copy ? Full({slice.size()}, 0, cpu) : Tensor()),
      clock_(Tensor::Empty({sizeof(ops::UpdateClock)}, cpu, DType::kUInt8)),
      squared_norm_(Full({1}, 0, cpu)),
      zero_(Full({1}, 0, cpu)),
      updates_(updates) {
  plan_ = recipe.Plan(cpu, {{0, slice.size(), slice.rate_scale, slice.decay}});
  for (size_t i = 0; i < recipe.slot_names().size(); ++i)
    slots_.push_back(Full({slice.size()}, 0, cpu));
}

void ServedSlice::Load(Msg& msg) {
  value_.Upload(msg.frame());
  if (base_.defined()) base_.Upload(msg.frame());
  for (const Tensor& slot : slots_) {
    if (msg.next_frame()) slot.Upload(msg.frame());
  }
  ++version_;
}

void ServedSlice::Store(Msg& msg, bool with_slots) const {
  value_.Download(msg.add_frame(bytes()));
  if (!with_slots) return;
  for (const Tensor& slot : slots_) slot.Download(msg.add_frame(bytes()));
}

void ServedSlice::Update(const Tensor& gradient, int64_t step, double squared_norm) {
  const ops::UpdateClock now = recipe_.ClockAt(step, updates_++);
  clock_.Upload(std::as_bytes(std::span(&now, 1)));
  *squared_norm_.data() = static_cast<float>(squared_norm);
  plan_->Run({value_, gradient, slots_, clock_, squared_norm_, zero_});
  ++version_;
}

void ServedSlice::StoreChange(Msg& msg) {
  const float* const value = value_.data();
  float* const base = base_.data();
  std::vector<float> change(size());
  for (int64_t i = 0; i < size(); ++i) change[i] = value[i] - std::exchange(base[i], value[i]);
  msg.add_frame(change.data(), bytes());
}

void ServedSlice::Adopt(const Msg& merged) {
  const std::vector<float> master = FloatsIn(merged);
  float* const value = value_.data();
  float* const base = base_.data();
  for (int64_t i = 0; i < size(); ++i)
    value[i] = master[i] + (value[i] - std::exchange(base[i], master[i]));
  ++version_;
}

void ServedSlice::AddChange(const Msg& change) {
  const std::vector<float> terms = FloatsIn(change);
  float* const value = value_.data();
  for (int64_t i = 0; i < size(); ++i) value[i] += terms[i];
  ++version_;
}

}  // namespace singa
