#include <mutex>

#include "backend/cpu/cpu_device.h"
#include "backend/modules/cuda_loader.h"
#include "core/registry.h"
#include "data/format.h"
#include "layers/layers.h"
#include "net/input/input_layer.h"

namespace singa {

void RegisterBuiltins() {
  static std::once_flag once;
  std::call_once(once, [] {
    DeviceRegistry().Add("cpu", {cpu::OpenCpuDevice, [](const std::string&) {
                                   return std::make_shared<PlainMemPool>();
                                 }});
    DeviceRegistry().Add("cuda", {OpenCudaDevice, CudaMemory, SurveyCudaDevices});

    for (const data::DataFormat& format : data::Formats()) {
      RegisterBuiltin<InputLayer>(format.type,
                                  {.role = LayerRole::kData, .min_sources = 0, .max_sources = 0});
    }
    RegisterBuiltinLayers();
  });
}

}  // namespace singa
