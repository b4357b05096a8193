#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "singa/comm/msg.h"

namespace singa::comm {

/// The first frame of a message, little-endian.
struct WireHeader {
  using Words = std::array<int32_t, 3>;
  static constexpr uint32_t kSignature = 0x01'61'67'73;  // "sga", and the protocol's version.

  uint32_t signature = kSignature;
  Words src, dst;
  int32_t channel, type, target, process, frames;
  int64_t step;
  uint64_t job, sequence, acknowledged;
};
static_assert(std::has_unique_object_representations_v<WireHeader>, "padding would leak memory");

WireHeader HeaderOf(const Msg& msg);
/// Nothing unless the frame is the header of a message with that many more.
std::optional<Msg> ReadHeader(std::string_view frame, size_t frames);

}  // namespace singa::comm
