#include "backend/cpu/gemm/buffers.h"

#include <unistd.h>

#include <memory>
#include <new>

namespace singa::cpu {

int64_t BlockWidth() {
  static const bool large_cache =
      sysconf(_SC_LEVEL2_CACHE_SIZE) >= int64_t{2 * sizeof(PackingBuffers::block)};
  return large_cache ? kWidestBlock : kWidestBlock / 2;
}

PackingBuffers* OwnPackingBuffers() {
  thread_local std::unique_ptr<PackingBuffers> buffers;
  if (!buffers) buffers.reset(new (std::nothrow) PackingBuffers);
  return buffers.get();
}

}  // namespace singa::cpu
