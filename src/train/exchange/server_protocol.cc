#include "train/exchange/server_protocol.h"

#include <algorithm>

namespace singa {

Msg MakeMsg(const Address& from, const Address& to, Say what, int64_t target, int64_t step) {
  Msg msg;
  msg.set_src(from);
  msg.set_dst(to);
  msg.set_type(static_cast<int>(what));
  msg.set_target(static_cast<int>(target));
  msg.set_step(step);
  return msg;
}

std::vector<ParamSlice> SliceParams(std::span<const HeldSegment> params, int servers) {
  constexpr int64_t kLongest = int64_t{1} << 18;
  int64_t total = 0;
  for (const HeldSegment& param : params) total += param.end - param.begin;
  const auto dealt_with = [&](int64_t server) {
    return (server + 1) * (total / servers) + std::min(server + 1, total % servers);
  };
  std::vector<ParamSlice> slices;
  int64_t dealt = 0;
  int server = 0;
  for (const HeldSegment& param : params) {
    for (int64_t begin = param.begin; begin < param.end;) {
      if (dealt == dealt_with(server)) ++server;
      const int64_t size = std::min({kLongest, param.end - begin, dealt_with(server) - dealt});
      slices.push_back(
          {{{begin, begin + size, param.rate_scale, param.decay}, param.holder}, server});
      begin += size;
      dealt += size;
    }
  }
  return slices;
}

}  // namespace singa
