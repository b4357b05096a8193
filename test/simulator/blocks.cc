#include "simulator/blocks.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <map>
#include <optional>

#include "simulator/address_space.h"
#include "simulator/api.h"
#include "simulator/device.h"
#include "simulator/knobs.h"

namespace singa::simulator {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kRedZone = 256;
// Reading it gives NaN too, but it differs from the poison that stray code may copy into it.
constexpr uint16_t kRedPattern = 0xFFA5;

struct Ledger {
  std::map<const void*, Block> blocks;
  std::map<int, size_t> used;  ///< By device.
  int64_t last_serial = 0;
};

size_t WithRedZones(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment + 2 * kRedZone;
}

/// Calls `visit(offset, pattern)` for each byte of both red zones.
template <typename Visit>
void ForRedBytes(const Block& block, const Visit& visit) {
  const auto zone = [&](ptrdiff_t begin, ptrdiff_t end) {
    for (ptrdiff_t at = begin; at < end; ++at) {
      visit(at, static_cast<std::byte>(kRedPattern >> (at & 1) * 8));
    }
  };
  zone(-ptrdiff_t{kRedZone}, 0);
  zone(block.bytes, WithRedZones(block.bytes) - kRedZone);
}

void Poison(const Block& block) {
  if (WithRedZones(block.bytes) > kHugeBytes) return;
  // Nothing would overwrite the poison on an idle GPU.
  std::memset(block.begin, InjectedFault() == Fault::kIdle ? 0 : kPoison, block.bytes);
}

}  // namespace

void* Allocate(size_t bytes, int device, bool pinned) {
  auto& ledger = Global<Ledger>();
  if (bytes > (pinned ? size_t{PTRDIFF_MAX} : FreeBytes(device))) Fail(cudaErrorMemoryAllocation);
  const size_t total = WithRedZones(bytes);
  void* range = pinned ? std::aligned_alloc(kAlignment, total) : TakePages(total);
  if (range == nullptr) Fail(cudaErrorMemoryAllocation);
  const Block block{static_cast<std::byte*>(range) + kRedZone, bytes, device, pinned,
                    ++ledger.last_serial};
  {
    const OpenPages open;
    Poison(block);
    ForRedBytes(block, [&](ptrdiff_t at, std::byte pattern) { block.begin[at] = pattern; });
  }
  ledger.blocks.emplace(block.begin, block);
  if (!pinned) ledger.used[device] += bytes;
  ++(pinned ? Count().pinned_allocations : Count().device_allocations);
  ++Count().live_blocks;
  return block.begin;
}

void Free(Block block) {
  std::optional<ptrdiff_t> stray;
  {
    const OpenPages open;
    ForRedBytes(block, [&](ptrdiff_t at, std::byte pattern) {
      if (!stray && block.begin[at] != pattern) stray = at;
    });
    Poison(block);
  }
  auto& ledger = Global<Ledger>();
  ledger.blocks.erase(block.begin);
  --Count().live_blocks;
  if (block.pinned) {
    std::free(block.begin - kRedZone);
  } else {
    ReturnPages(block.begin - kRedZone, WithRedZones(block.bytes));
    ledger.used[block.device] -= block.bytes;
  }
  if (!stray) return;
  Crash(block.device, cudaErrorIllegalAddress);  // Destructors tend to ignore what a free returns.
  Refuse(cudaErrorIllegalAddress, "something wrote at offset {} of a block of {} bytes", *stray,
         block.bytes);
}

const Block* FindBlock(const void* pointer) {
  const auto& blocks = Global<Ledger>().blocks;
  const auto next = blocks.upper_bound(pointer);
  if (next == blocks.begin()) return nullptr;
  const Block& block = std::prev(next)->second;
  return pointer <= block.begin + block.bytes ? &block : nullptr;
}

size_t FreeBytes(int device) {
  const size_t size = MemorySize();
  return size - std::min(size, Global<Ledger>().used[device]);
}

const Block& CheckUse(const Use& use, int device) {
  constexpr cudaError_t kStatus = cudaErrorInvalidValue;
  const Block* block = FindBlock(use.begin);
  if (block == nullptr) {
    Refuse(kStatus, "{} at {} is in {}", use.what, use.begin,
           IsDeviceAddress(use.begin) ? "no live block of device memory" : "pageable host memory");
  }
  const size_t offset = static_cast<const std::byte*>(use.begin) - block->begin;
  Require(use.bytes <= block->bytes - offset, kStatus,
          "{} takes {} bytes from offset {} of a block of only {}", use.what, use.bytes, offset,
          block->bytes);
  if (block->pinned) {
    Require(use.place == Place::kPinned || use.place == Place::kOwnDeviceOrPinned, kStatus,
            "{} is in pinned host memory, not on the device", use.what);
  } else {
    Require(use.place != Place::kPinned, kStatus, "{} is on a device, not on the host", use.what);
    Require(use.place == Place::kAnyDevice || block->device == device, kStatus,
            "{} is on device {}, but the work runs on device {}", use.what, block->device, device);
  }
  return *block;
}

bool Overlap(const Use& one, const Use& other) {
  const auto first = std::bit_cast<uintptr_t>(one.begin);
  const auto second = std::bit_cast<uintptr_t>(other.begin);
  return std::max(first, second) < std::min(first + one.bytes, second + other.bytes);
}

}  // namespace singa::simulator
