#include "core/host_mirror.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/tensor_access.h"

namespace singa {
namespace {

thread_local HostMirror* current_mirror = nullptr;

}  // namespace

HostMirror::Scope::Scope(HostMirror* mirror) : outer_(std::exchange(current_mirror, mirror)) {}
HostMirror::Scope::~Scope() { current_mirror = outer_; }

HostMirror* HostMirror::Current() { return current_mirror; }

void HostMirror::Copy::Pull(Range& range) const {
  device->Download(range.known.data(), memory + range.offset, range.known.size());
  std::ranges::copy(range.known, &host[range.offset]);
}

void* HostMirror::Map(const Tensor& tensor) {
  HostMirror* const mirror = current_mirror;
  if (mirror == nullptr) return nullptr;
  Copy& copy = mirror->CopyOf(tensor);
  const std::span<std::byte> wanted = MemoryOf(tensor);
  const size_t offset = wanted.data() - copy.memory;
  const bool covered = std::ranges::any_of(copy.ranges, [&](const Range& range) {
    return range.offset <= offset && offset + wanted.size() <= range.offset + range.known.size();
  });
  if (!covered) {
    Range range{offset, std::vector<std::byte>(wanted.size())};
    // The new range may overlap one that has been written. Uploading leaves `copy` where it is.
    mirror->Push();
    copy.Pull(range);
    copy.ranges.push_back(std::move(range));
    mirror->used_ = true;
  }
  return &copy.host[offset];
}

HostMirror::Copy& HostMirror::CopyOf(const Tensor& tensor) {
  DropExpired();
  const Tensor whole = TensorAccess::Whole(tensor);
  const auto found = std::ranges::find(copies_, whole.address(), &Copy::memory);
  if (found != copies_.end()) return *found;
  const size_t bytes = whole.bytes() + sizeof(double);  // Its end may hold part of a wider element.
  return copies_.emplace_back(Copy{TensorAccess::StorageOf(tensor), tensor.device().get(),
                                   static_cast<std::byte*>(whole.address()),
                                   std::make_unique_for_overwrite<std::byte[]>(bytes)});
}

void HostMirror::DropExpired() {
  std::erase_if(copies_, [](const Copy& copy) { return copy.storage.expired(); });
}

void HostMirror::Pull() {
  DropExpired();
  for (Copy& copy : copies_) {
    for (Range& range : copy.ranges) copy.Pull(range);
  }
}

void HostMirror::Push() {
  for (Copy& copy : copies_) {
    if (copy.storage.expired()) continue;
    for (auto& [offset, known] : copy.ranges) {
      const std::span<const std::byte> now(&copy.host[offset], known.size());
      const size_t first = std::ranges::mismatch(now, known).in1 - now.begin();
      if (first == now.size()) continue;
      const size_t end = now.rend() - std::mismatch(now.rbegin(), now.rend(), known.rbegin()).first;
      copy.device->Upload(copy.memory + offset + first, &now[first], end - first);
      std::ranges::copy(now, known.begin());
    }
  }
}

}  // namespace singa
