#pragma once

// The blocks of device and pinned memory that the host has allocated. Fresh and freed ones are full
// of 0xFF, which is NaN in float and in bf16, and each lies between two red zones.

#include <cstddef>
#include <cstdint>

namespace singa::simulator {

constexpr int kPoison = 0xFF;

struct Block {
  std::byte* begin;
  size_t bytes;
  int device;  ///< For a pinned block, the device that was current.
  bool pinned;
  int64_t serial;  ///< Tells it from an earlier block at the same address.
};

/// Fails with cudaErrorMemoryAllocation when the device is full.
void* Allocate(size_t bytes, int device, bool pinned);

/// Frees the block. Then, if a red zone was written, crashes its device and refuses the call.
void Free(Block block);

/// The live block that `pointer` is in or just past, or null.
const Block* FindBlock(const void* pointer);

size_t FreeBytes(int device);

/// Where the memory that some work uses must be.
enum class Place : uint8_t {
  kOwnDevice,
  kAnyDevice,
  kPinned,
  kOwnDeviceOrPinned,
};

/// A range of memory that some work reads or writes.
struct Use {
  const char* what;
  const void* begin;
  size_t bytes;
  Place place = Place::kOwnDevice;
  int64_t serial = 0;  ///< Of its block, once it is checked.
};

/// Refuses a range that is not within one live block of its place, for work on `device`.
const Block& CheckUse(const Use& use, int device);

bool Overlap(const Use& one, const Use& other);

}  // namespace singa::simulator
