#include <mutex>

#include "backend/cpu/cpu_device.h"
#include "backend/modules/cuda_loader.h"
#include "core/registry.h"
#include "layers/layers.h"
#include "net/input_layer.h"
#include "net/passes/passes.h"

namespace singa {

void RegisterBuiltins() {
  static std::once_flag once;
  std::call_once(once, [] {
    DeviceRegistry().Add("cpu", {cpu::OpenCpuDevice, [](const std::string&) {
                                   return std::make_shared<PlainMemPool>();
                                 }});
    DeviceRegistry().Add("cuda", {OpenCudaDevice, CudaMemory, SurveyCudaDevices});

    for (const LayerType type : kInputTypes) {
      RegisterBuiltin<InputLayer>(type,
                                  {.role = LayerRole::kData, .min_sources = 0, .max_sources = 0});
    }
    RegisterBuiltinLayers();
  });
}

}  // namespace singa
