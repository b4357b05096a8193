// The CPU has no queue: every operation has finished when it returns.

#include <vector>

#include "backend/cpu/cpu_backend.h"

namespace singa::cpu {
namespace {

class ImmediateReadback final : public ops::Readback {
 public:
  explicit ImmediateReadback(size_t bytes) : host_(bytes) {}

  void Start(const Tensor& tensor) override { tensor.Download(host_); }
  std::span<const std::byte> Wait() override { return host_; }

 private:
  std::vector<std::byte> host_;
};

}  // namespace

std::unique_ptr<ops::Readback> CpuBackend::MakeReadback(size_t bytes) {
  return std::make_unique<ImmediateReadback>(bytes);
}

std::unique_ptr<ops::RecordedWork> CpuBackend::Record(const std::function<void()>& /*work*/) {
  Fail<Error>("the CPU has no queue to record");
}

}  // namespace singa::cpu
