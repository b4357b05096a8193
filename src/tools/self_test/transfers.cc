// Checks of copies between the host and the device, and of the order in which queued work runs.

#include <algorithm>
#include <cstring>

#include "core/random.h"
#include "ops/kernels/elementwise.h"
#include "ops/runtime/queue.h"
#include "tools/self_test/catalog.h"

namespace singa::self_test {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

/// Bytes that never repeat, so that a chunk in the wrong place shows.
std::vector<std::byte> Noise(int64_t size) {
  std::vector<std::byte> bytes(size);
  for (size_t at = 0; at < bytes.size(); at += sizeof(RandomBlock)) {
    const RandomBlock block = Philox(size, 0, at);
    std::memcpy(&bytes[at], &block, std::min(sizeof(block), bytes.size() - at));
  }
  return bytes;
}

/// Replaces all but the ends of a tensor, from an odd address on, and reads the whole back.
void RoundTrip(Trial& trial, int64_t size) {
  trial.Begin("{} bytes", size);
  std::vector<std::byte> expected = Noise(size + 2);
  const Tensor tensor = Tensor::Empty({size + 2}, trial.device(), DType::kUInt8);
  tensor.Upload(expected);
  const std::vector<std::byte> middle = Noise(size);
  tensor.Slice(0, 1, size + 1).Upload(middle);
  std::ranges::copy(middle, expected.begin() + 1);
  std::vector<std::byte> actual(size + 2);
  tensor.Download(actual);
  const auto wrong = std::ranges::mismatch(actual, expected).in1;
  Require<Error>(wrong == actual.end(), "byte {} came back changed", wrong - actual.begin() - 1);
}

void AddRoundTrips(Catalog& catalog, const std::string& name, const std::vector<int64_t>& sizes) {
  catalog.Add(name, Precisions::kFloat32, Exact, [sizes](Rig& rig, Precision precision) {
    Trial::Run(rig.Shared(precision), precision, [&](Trial& trial) {
      for (const int64_t size : sizes) RoundTrip(trial, size);
    });
    return Difference{};
  });
}

/// More uploads to one tensor than a GPU can stage at once, each of which is read before the next.
void QueueUploads(Trial& trial) {
  constexpr int64_t kUploads = 11;
  for (const int64_t size : {7, 3000}) {
    trial.Begin("{} floats each", size);
    const Tensor slot = trial.Output("the slot", {1, size}).tensor;
    const Tensor rows = trial.Output("the copies", {kUploads, size}).tensor;
    for (int64_t row = 0; row < kUploads; ++row) {
      std::vector<float> host = trial.Values(std::to_string(row), size);
      slot.Upload(std::as_bytes(std::span(host)));
      std::ranges::fill(host, NAN);
      ops::Copy(slot, {rows.Slice(0, row, row + 1)});
    }
    trial.Keep("the copies", rows);
  }
}

void ReadBack(Trial& trial) {
  const Tensor x = trial.Input("x", {37});
  const auto readback = ops::Readback::Make(*trial.device(), x.bytes());
  for (int round = 0; round < 2; ++round) {
    ops::Copy(x, {x, Write::kAdd});
    readback->Start(x);
    ops::Copy(x, {x, Write::kAdd});
    std::vector<float> values(x.size());
    std::memcpy(values.data(), readback->Wait().data(), x.bytes());
    trial.Keep(fmt::format("copy {}", round), x.shape(), std::move(values));
  }
}

void RecordAndReplay(Trial& trial) {
  const Tensor x = trial.Input("x", {37});
  const Sink sum = trial.Output("the sum", x.shape(), Write::kAdd);
  const auto work = [&] { ops::Copy(x, sum); };
  Device& device = *trial.device();
  const auto recorded = device.asynchronous() ? ops::RecordedWork::Make(device, work) : nullptr;
  for (int round = 0; round < 3; ++round) {
    x.Assign(trial.Values(std::to_string(round), x.size()));
    if (recorded) {
      recorded->Replay();
    } else {
      work();
    }
  }
  trial.Keep("the sum", sum.tensor);
}

}  // namespace

void AddTransferChecks(Catalog& catalog) {
  // A GPU sends up to 1 KiB as a kernel's argument, and more through four slots of up to 32 MiB.
  AddRoundTrips(catalog, "Upload, tiny", {0, 1, 13, 1022, 1024});
  AddRoundTrips(catalog, "Upload, staged", {1025, 4096, 70001, 2000});
  AddRoundTrips(catalog, "Upload, two chunks", {33 * kMebibyte + 5});
  if (catalog.large()) AddRoundTrips(catalog, "Upload, large", {161 * kMebibyte + 5});
  catalog.AgainstCpu("Upload, in queue order", Precisions::kFloat32, Exact, QueueUploads);
  catalog.AgainstCpu("Readback", Precisions::kFloat32, Exact, ReadBack);
  if (catalog.gpu()) catalog.AgainstCpu("Record", Precisions::kFloat32, Exact, RecordAndReplay);
}

}  // namespace singa::self_test
