#include "backend/cuda/libraries/nccl_library.h"

#include <dlfcn.h>

#include "backend/modules/nvidia_libraries.h"
#include "core/check.h"

namespace singa::cuda {
namespace {

NcclLibrary Load() {
  void* const library = OpenWithNvidiaLibraries(kNcclLibrary);
  const auto find = [library]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    Require(function != nullptr, "the library {} is too old: it lacks {}", kNcclLibrary, name);
  };
  NcclLibrary nccl{};
  find(nccl.get_unique_id, "ncclGetUniqueId");
  find(nccl.init_rank, "ncclCommInitRankConfig");
  find(nccl.get_async_error, "ncclCommGetAsyncError");
  find(nccl.all_reduce, "ncclAllReduce");
  find(nccl.finalize, "ncclCommFinalize");
  find(nccl.destroy, "ncclCommDestroy");
  find(nccl.abort, "ncclCommAbort");
  find(nccl.get_error_string, "ncclGetErrorString");
  find(nccl.get_last_error, "ncclGetLastError");
  return nccl;
}

}  // namespace

const NcclLibrary& OpenNccl() {
  static const NcclLibrary nccl = Load();
  return nccl;
}

}  // namespace singa::cuda
