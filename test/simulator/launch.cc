#include "simulator/launch.h"

#include <cstdint>

#include "simulator/api.h"
#include "simulator/grid.h"
#include "simulator/knobs.h"
#include "simulator/stream.h"

namespace singa::simulator {
namespace {

void RequireWithin(const char* what, const dim3& size, const dim3& limit) {
  Require(size.x - 1 < limit.x && size.y - 1 < limit.y && size.z - 1 < limit.z,
          cudaErrorInvalidConfiguration, "the {} is {} x {} x {}, outside 1 to {} x {} x {}", what,
          size.x, size.y, size.z, limit.x, limit.y, limit.z);
}

}  // namespace

cudaError_t SubmitKernel(const cudaLaunchConfig_t& config,
                         std::initializer_list<Argument> arguments, std::function<void()> thread) {
  return Serve("cudaLaunchKernelEx", [&] {
    const dim3 grid = config.gridDim;
    const dim3 block = config.blockDim;
    RequireWithin("grid", grid, {INT32_MAX, 65535, 65535});
    RequireWithin("block", block, {1024, 1024, 64});
    Require(block.x * block.y * block.z <= 1024, cudaErrorInvalidConfiguration,
            "the block has {} threads, more than 1024", block.x * block.y * block.z);
    Require(config.dynamicSmemBytes == 0 && config.numAttrs == 0, cudaErrorNotSupported,
            "dynamic shared memory and launch attributes are not modelled");

    Work work{.name = "a kernel",
              .run = [grid, block, thread = std::move(thread)] { RunGrid(grid, block, thread); }};
    if (InjectedFault() == Fault::kIdle) work.run = [] {};
    size_t bytes = 0;
    for (const Argument& argument : arguments) {
      bytes += -bytes % argument.alignment + argument.bytes;
      if (argument.pointer == nullptr) continue;
      work.uses.push_back({"a pointer argument", argument.pointer, 0, Place::kOwnDeviceOrPinned});
    }
    Require(bytes <= 4096, cudaErrorInvalidValue, "the arguments take {} bytes, more than 4096",
            bytes);
    if (Submit(config.stream, std::move(work))) ++Count().kernel_launches;
  });
}

}  // namespace singa::simulator
