#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "singa/core/tensor.h"

namespace singa {

/// Lets code that was written for the CPU read and write a GPU's tensors. Within Run, Tensor::data
/// gives an address in a copy on the host, which is kept in step with the device around each
/// operation and transfer. As on the CPU, an address stays good for as long as the tensor's
/// storage. For one thread.
class HostMirror {
 public:
  template <typename Work>
  void Run(const Work& work) {
    const Scope scope(this);
    Pull();
    work();
    Push();
  }

  /// Whether any tensor has been asked for.
  bool used() const { return used_; }

  /// The host's address for a GPU's tensor, or null outside Run.
  static void* Map(const Tensor& tensor);

  /// Does `work`, which may touch any of a device's memory.
  template <typename Work>
  static void OnDevice(const Work& work) {
    HostMirror* const mirror = Current();
    if (mirror != nullptr) mirror->Push();
    work();
    if (mirror != nullptr) mirror->Pull();
  }

 private:
  class Scope {
   public:
    explicit Scope(HostMirror* mirror);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    HostMirror* outer_;
  };

  struct Range {
    size_t offset;
    std::vector<std::byte> known;  ///< What the device holds.
  };

  /// Of one storage. Pages that no range covers are never touched, and so cost nothing.
  struct Copy {
    std::weak_ptr<const void> storage;
    Device* device;
    std::byte* memory;
    std::unique_ptr<std::byte[]> host;
    std::vector<Range> ranges;

    void Pull(Range& range) const;
  };

  static HostMirror* Current();
  Copy& CopyOf(const Tensor& tensor);
  void DropExpired();
  void Pull();
  /// Writes only what has changed, as others may be updating a parameter that was only read.
  void Push();

  std::vector<Copy> copies_;
  bool used_ = false;
};

}  // namespace singa
