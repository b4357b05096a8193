#pragma once

// NCCL is opened when it is first wanted, so the module also loads on a machine without it.

#include <nccl.h>

namespace singa::cuda {

struct NcclLibrary {
  decltype(&ncclGetUniqueId) get_unique_id;
  decltype(&ncclCommInitRankConfig) init_rank;
  decltype(&ncclCommGetAsyncError) get_async_error;
  decltype(&ncclAllReduce) all_reduce;
  decltype(&ncclReduceScatter) reduce_scatter;
  decltype(&ncclAllGather) all_gather;
  decltype(&ncclCommFinalize) finalize;
  decltype(&ncclCommDestroy) destroy;
  decltype(&ncclCommAbort) abort;
  decltype(&ncclGetErrorString) get_error_string;
  decltype(&ncclGetLastError) get_last_error;
  /// Whether every GPU starts the kernels of several communicators in the order of their calls.
  bool orders_launches;
};

/// Throws InputError if it is missing or too old. It stays loaded for good.
const NcclLibrary& OpenNccl();

}  // namespace singa::cuda
