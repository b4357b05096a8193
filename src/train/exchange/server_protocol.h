#pragma once

// What workers and servers say to each other. The stubs deliver each message once, and those of one
// sender in order.

#include <cstdint>
#include <span>
#include <vector>

#include "singa/comm/msg.h"
#include "train/update/update_parts.h"

namespace singa {

/// The type of a Msg. Its target is the number of a slice, unless it says otherwise. Frames hold
/// float32, except for a gradient, which is as GradientCodec has it.
enum class Say : uint8_t {
  /// From the first holder that a server group serves: the first value, and the updater's slots.
  kPut = 1,
  // A group asks these three as one: the server acts once all the workers that hold the slice
  // have, and they wait for kValue before they ask about that slice again.
  kGet,     ///< For the value to start `step` with.
  kUpdate,  ///< The gradient of `step`. It also asks for the next value.
  kMeet,    ///< For the value once every group has come to `step`.
  /// The value, with its version for a step. After kMeet, the first holder in group 0 also gets the
  /// slots.
  kValue,
  /// To server 0.0, and back: Wishes as bits, for a target.
  kWishes,
  kGoodbye,  ///< A worker's last.
  kAlive,    ///< From a server, to workers that may have to wait long for another group.

  /// Between the servers of a group: a float64, the squared norm of their part of the gradient of
  /// the worker group that is the target.
  kNorm,
  // Between a copy of a slice and its master, in another server group.
  kChange,      ///< The change since the last one. The master adds it.
  kMerged,      ///< The answer: the master's value.
  kLastChange,  ///< The last before a meeting.
  kSettled,     ///< The answer, once the master has them all.
};

Msg MakeMsg(const Address& from, const Address& to, Say what, int64_t target, int64_t step);

/// A run of one parameter's elements that one server owns and one frame carries.
struct ParamSlice : HeldSegment {
  int server = 0;

  int64_t size() const { return end - begin; }
  int first_holder() const { return holder == kAll ? 0 : holder; }
};

/// Gives each server as many elements, in order. Servers at the end may get none.
std::vector<ParamSlice> SliceParams(std::span<const HeldSegment> params, int servers);

}  // namespace singa
