#pragma once

// The state of the simulated GPUs as a whole.

#include <cuda_runtime_api.h>

namespace singa::simulator {

/// The calling thread's device. Fails if there is no driver, no such device, or it has crashed.
int WorkingDevice();

/// Gives `device` a sticky error. As in CUDA, only a new process gets rid of it.
void Crash(int device, cudaError_t error);
bool HasCrashed(int device);

/// Fails with the sticky error of `device`, if it has one.
void FailIfCrashed(int device);

/// Refuses the use of a stream or handle of `device` while another device is current.
void RequireCurrent(int device, const char* what);

}  // namespace singa::simulator
