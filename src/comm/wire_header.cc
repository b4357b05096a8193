#include "comm/wire_header.h"

#include <cstring>
#include <utility>

namespace singa::comm {
namespace {

using Words = WireHeader::Words;

Words ToWords(const Address& a) { return {a.group, a.id, static_cast<int32_t>(a.flag)}; }
Address ToAddress(const Words& w) { return {w[0], w[1], static_cast<Entity>(w[2])}; }
bool IsAddress(const Words& w) { return w[0] >= 0 && w[1] >= 0 && w[2] >= 0 && w[2] <= 2; }

}  // namespace

WireHeader HeaderOf(const Msg& msg) {
  const internal::Postmark& mark = msg.postmark();
  return {.src = ToWords(msg.src()),
          .dst = ToWords(msg.dst()),
          .channel = static_cast<int32_t>(msg.channel()),
          .type = msg.type(),
          .target = msg.target(),
          .process = mark.process,
          .frames = static_cast<int32_t>(msg.num_frames()),
          .step = msg.step(),
          .job = mark.job,
          .sequence = mark.sequence,
          .acknowledged = mark.acknowledged};
}

std::optional<Msg> ReadHeader(std::string_view frame, size_t frames) {
  WireHeader header{};
  if (frame.size() != sizeof(header) || frames > Msg::kMaxFrames) return std::nullopt;
  std::memcpy(static_cast<void*>(&header), frame.data(), sizeof(header));
  if (header.signature != WireHeader::kSignature || !IsAddress(header.src) ||
      !IsAddress(header.dst) || header.channel < 0 || header.channel > 1 ||
      std::cmp_not_equal(header.frames, frames)) {
    return std::nullopt;
  }
  Msg msg;
  msg.set_src(ToAddress(header.src));
  msg.set_dst(ToAddress(header.dst));
  msg.set_channel(static_cast<Channel>(header.channel));
  msg.set_type(header.type);
  msg.set_target(header.target);
  msg.set_step(header.step);
  msg.postmark() = {header.job, header.sequence, header.acknowledged, header.process};
  return msg;
}

}  // namespace singa::comm
