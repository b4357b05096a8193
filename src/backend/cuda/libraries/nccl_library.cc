#include "backend/cuda/libraries/nccl_library.h"

#include <dlfcn.h>

#include <cstdlib>

#include "backend/modules/nvidia_libraries.h"
#include "core/check.h"
#include "core/system/module_path.h"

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
  find(nccl.reduce_scatter, "ncclReduceScatter");
  find(nccl.all_gather, "ncclAllGather");
  find(nccl.finalize, "ncclCommFinalize");
  find(nccl.destroy, "ncclCommDestroy");
  find(nccl.abort, "ncclCommAbort");
  find(nccl.get_error_string, "ncclGetErrorString");
  find(nccl.get_last_error, "ncclGetLastError");
  decltype(&ncclGetVersion) get_version = nullptr;
  find(get_version, "ncclGetVersion");
  int version = 0;
  get_version(&version);
  constexpr const char* kImplicitOrder = "NCCL_LAUNCH_ORDER_IMPLICIT";
  setenv(kImplicitOrder, "1", 0);
  nccl.orders_launches = version >= NCCL_VERSION(2, 26, 0) && Environment(kImplicitOrder) == "1";
  return nccl;
}

}  // namespace

const NcclLibrary& OpenNccl() {
  static const NcclLibrary nccl = Load();
  return nccl;
}

}  // namespace singa::cuda
