#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "singa/core/export.h"

namespace singa {

class Msg;

/// What kind of party an address is that of.
enum class Entity : uint8_t { kServer = 0, kWorker = 1, kStub = 2 };

/// A worker has a socket for each, so that neither kind of traffic waits behind the other.
enum class Channel : uint8_t { kParam, kLayer };

struct SINGA_API Address {
  int32_t group = 0;
  int32_t id = 0;  ///< Within the group. That of a stub is the number of its process.
  Entity flag = Entity::kServer;

  static Address OfProcess(int process) { return {0, process, Entity::kStub}; }

  /// As in "worker 0.1", "server 0.0" or "process 2".
  std::string ToString() const;
  bool operator==(const Address&) const = default;
};

namespace internal {
/// What one stub writes on a message for the next, to have it arrive once and in order.
struct Postmark {
  uint64_t job = 0;
  uint64_t sequence = 0;      ///< From 1. A message with 0 is only for the stub.
  uint64_t acknowledged = 0;  ///< How many have arrived from the other stub.
  int32_t process = 0;        ///< The sender's.
};
}  // namespace internal

/// A header, and frames of bytes that are read one after the other.
class SINGA_API BaseMsg {
 public:
  virtual ~BaseMsg() = default;

  void set_src(const Address& address) { src_ = address; }
  void set_src(int group, int id, Entity flag) { src_ = {group, id, flag}; }
  void set_src(int process, Entity flag) { src_ = {0, process, flag}; }
  const Address& src() const { return src_; }
  int src_group_id() const { return src_.group; }
  int src_id() const { return src_.id; }
  Entity src_flag() const { return src_.flag; }

  void set_dst(const Address& address) { dst_ = address; }
  void set_dst(int group, int id, Entity flag) { dst_ = {group, id, flag}; }
  void set_dst(int process, Entity flag) { dst_ = {0, process, flag}; }
  const Address& dst() const { return dst_; }
  int dst_group_id() const { return dst_.group; }
  int dst_id() const { return dst_.id; }
  Entity dst_flag() const { return dst_.flag; }

  /// Which of the destination's sockets it is for.
  void set_channel(Channel channel) { channel_ = channel; }
  Channel channel() const { return channel_; }

  /// A message with these addresses and this channel, and nothing else.
  Msg CopyAddr() const;
  void SetAddr(const BaseMsg& other);
  /// Addresses it to its sender.
  void SwapAddr();

  /// What it asks, what about (such as a slice of a parameter), and for which step.
  void set_type(int type) { type_ = type; }
  int type() const { return type_; }
  void set_target(int target) { target_ = target; }
  int target() const { return target_; }
  void set_step(int64_t step) { step_ = step; }
  int64_t step() const { return step_; }

  /// Appends a copy of the bytes.
  virtual void add_frame(const void* data, size_t size) = 0;
  /// The current frame, which at first is the first. It may lie at any address, so copy numbers
  /// out of it. Null and 0 if there is none.
  virtual const void* frame_data() const = 0;
  virtual size_t frame_size() const = 0;
  /// Moves on. False if there is no further frame.
  virtual bool next_frame() = 0;

  // Internal.
  internal::Postmark& postmark() { return postmark_; }
  const internal::Postmark& postmark() const { return postmark_; }

 protected:
  BaseMsg() = default;
  BaseMsg(const BaseMsg&) = default;
  BaseMsg& operator=(const BaseMsg&) = default;

 private:
  Address src_, dst_;
  Channel channel_ = Channel::kParam;
  int32_t type_ = 0;
  int32_t target_ = 0;
  int64_t step_ = 0;
  internal::Postmark postmark_;
};

/// A message whose frames go to a Socket without being copied. Copies of it share their frames. For
/// one thread at a time.
class SINGA_API Msg final : public BaseMsg {
 public:
  static constexpr size_t kMaxFrames = 16;

  Msg();
  Msg(const Msg& other);
  Msg(Msg&&) noexcept;
  Msg& operator=(Msg&&) noexcept;
  ~Msg() override;

  /// Both throw InputError beyond kMaxFrames.
  void add_frame(const void* data, size_t size) override;
  /// Appends a frame, and returns its bytes to be filled before any other call.
  std::span<std::byte> add_frame(size_t size);

  const void* frame_data() const override { return frame().data(); }
  size_t frame_size() const override { return frame().size(); }
  std::span<const std::byte> frame() const;
  bool next_frame() override;

  size_t num_frames() const;
  /// Of all the frames.
  size_t bytes() const;

 private:
  friend class Socket;
  struct Frames;

  Frames& frames();

  std::unique_ptr<Frames> frames_;  // Null until there is one.
  size_t current_ = 0;
};

}  // namespace singa
