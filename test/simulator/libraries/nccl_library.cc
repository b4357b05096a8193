// Gives the back end the simulator's NCCL, in place of libnccl.so.2.

#include "backend/cuda/libraries/nccl_library.h"

#include "simulator/knobs.h"
#include "singa/core/error.h"

const singa::cuda::NcclLibrary& singa::cuda::OpenNccl() {
  if (simulator::InjectedFault() == simulator::Fault::kNoNccl) {
    throw InputError("the library libnccl.so.2 is missing");
  }
  static constexpr NcclLibrary kLibrary{
      ncclGetUniqueId,   ncclCommInitRankConfig, ncclCommGetAsyncError, ncclAllReduce,
      ncclReduceScatter, ncclAllGather,          ncclCommFinalize,      ncclCommDestroy,
      ncclCommAbort,     ncclGetErrorString,     ncclGetLastError,      true};
  return kLibrary;
}
