#pragma once

/// Marks a formula that both the host and a GPU kernel may call.
#ifdef __CUDACC__
#define SINGA_HOST_DEVICE __host__ __device__
#else
#define SINGA_HOST_DEVICE
#endif
