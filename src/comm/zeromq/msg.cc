#include <cstring>
#include <utility>

#include "comm/zeromq/state.h"
#include "core/check.h"

namespace singa {

std::string Address::ToString() const {
  if (flag == Entity::kStub) return fmt::format("process {}", id);
  return fmt::format("{} {}.{}", flag == Entity::kWorker ? "worker" : "server", group, id);
}

Msg BaseMsg::CopyAddr() const {
  Msg copy;
  copy.SetAddr(*this);
  return copy;
}

void BaseMsg::SetAddr(const BaseMsg& other) {
  src_ = other.src_;
  dst_ = other.dst_;
  channel_ = other.channel_;
}

void BaseMsg::SwapAddr() { std::swap(src_, dst_); }

Msg::Msg() = default;
Msg::Msg(Msg&&) noexcept = default;
Msg& Msg::operator=(Msg&&) noexcept = default;
Msg::~Msg() = default;

Msg::Msg(const Msg& other) : BaseMsg(other), current_(other.current_) {
  if (!other.frames_) return;
  for (zmq::message_t& frame : other.frames_->all) frames().all.emplace_back().copy(frame);
}

Msg::Frames& Msg::frames() {
  if (!frames_) frames_ = std::make_unique<Frames>();
  return *frames_;
}

std::span<std::byte> Msg::add_frame(size_t size) {
  Require(num_frames() < kMaxFrames, "a message can have at most {} frames", kMaxFrames);
  comm::Doing<OutOfMemoryError>("make a message", [&] { frames().all.emplace_back(size); });
  return {frames_->all.back().data<std::byte>(), size};
}

void Msg::add_frame(const void* data, size_t size) {
  const std::span<std::byte> bytes = add_frame(size);
  if (size > 0) std::memcpy(bytes.data(), data, size);
}

std::span<const std::byte> Msg::frame() const {
  if (current_ >= num_frames()) return {};
  const zmq::message_t& current = frames_->all[current_];
  return {current.data<std::byte>(), current.size()};
}

bool Msg::next_frame() {
  if (current_ < num_frames()) ++current_;
  return current_ < num_frames();
}

size_t Msg::num_frames() const { return frames_ ? frames_->all.size() : 0; }

size_t Msg::bytes() const {
  size_t total = 0;
  for (size_t i = 0; i < num_frames(); ++i) total += frames_->all[i].size();
  return total;
}

}  // namespace singa
