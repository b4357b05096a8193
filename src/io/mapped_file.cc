#include "io/mapped_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

namespace singa::io {
namespace {

struct LiveMappings {
  std::mutex mutex;
  std::set<MappedFile*> all;
};

/// It is never destroyed, as a static object of the program's may hold a model.
LiveMappings& Live() {
  static auto* const live = new LiveMappings;
  return *live;
}

}  // namespace

std::shared_ptr<MappedFile> MappedFile::Map(const InputFile& file) {
  // A lease belongs to an open file, and this one is not shared with the readers of `file`.
  const int descriptor =
      open(fmt::format("/proc/self/fd/{}", file.descriptor()).c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  // The system would tell of a writer by a signal that ends the process. SIGURG is ignored, and
  // without an owner none is sent.
  const bool leased = fcntl(descriptor, F_SETSIG, SIGURG) == 0 &&
                      fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0 &&
                      fcntl(descriptor, F_SETOWN, 0) == 0;
  void* const memory =
      leased ? mmap(nullptr, file.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0)
             : MAP_FAILED;
  if (memory == MAP_FAILED) {
    close(descriptor);
    return nullptr;
  }
  static std::once_flag once;
  std::call_once(once, [] {
    const auto unlock = [] { Live().mutex.unlock(); };
    pthread_atfork(DetachAllBeforeFork, unlock, unlock);
  });
  return std::make_shared<MappedFile>(descriptor,
                                      std::span(static_cast<std::byte*>(memory), file.size()));
}

MappedFile::MappedFile(int descriptor, std::span<std::byte> bytes)
    : descriptor_(descriptor), bytes_(bytes) {
  const std::scoped_lock lock(Live().mutex);
  watcher_ = std::jthread([this](const std::stop_token& stop) { WatchLease(stop); });
  Live().all.insert(this);
}

MappedFile::~MappedFile() {
  const std::scoped_lock lock(Live().mutex);
  Live().all.erase(this);
  watcher_ = {};
  munmap(bytes_.data(), bytes_.size());
  if (descriptor_ >= 0) close(descriptor_);
}

void MappedFile::DetachAllBeforeFork() {
  Live().mutex.lock();
  for (MappedFile* file : Live().all) {
    file->watcher_ = {};
    file->Detach();
  }
}

void MappedFile::WatchLease(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kPeriod(100);
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  while (descriptor_ >= 0 && !stop.stop_requested()) {
    if (fcntl(descriptor_, F_GETLEASE) != F_RDLCK) Detach();
    never.wait_for(lock, stop, kPeriod, [] { return false; });
  }
}

void MappedFile::Detach() {
  if (descriptor_ < 0) return;
  const size_t size = bytes_.size();
  void* const copy =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED) return;  // The watcher tries again.
  std::memcpy(copy, bytes_.data(), size);
  if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, bytes_.data()) == MAP_FAILED) {
    munmap(copy, size);
    return;
  }
  close(std::exchange(descriptor_, -1));
}

}  // namespace singa::io
