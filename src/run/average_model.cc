#include "run/average_model.h"

#include <cstring>

#include "core/check.h"
#include "io/folder.h"
#include "io/formats/delimited_text.h"
#include "weights/inherit_split.h"
#include "weights/model_file.h"

namespace singa {
namespace {

constexpr const char* kAveragedKey = "singa.averaged";

/// Returns the mean of `count` tensors, from that of all but the last. It is computed as it is
/// read.
io::LazyBytes MeanWith(const io::StoredTensor& earlier, const io::StoredTensor& last,
                       int64_t count) {
  return {last.bytes.size(), [=](uint64_t offset, std::span<std::byte> bytes) {
            const auto first = static_cast<int64_t>(offset / sizeof(float));
            const auto size = static_cast<int64_t>(bytes.size() / sizeof(float));
            std::vector<float> mean = earlier.ToFloats(first, size);
            const std::vector<float> added = last.ToFloats(first, size);
            for (int64_t i = 0; i < size; ++i)
              mean[i] += (added[i] - mean[i]) / static_cast<float>(count);
            std::memcpy(bytes.data(), mean.data(), bytes.size());
          }};
}

}  // namespace

AverageModel::AverageModel(io::Path path, bool resumed) : path_(std::move(path)) {
  if (!resumed || !io::Exists(path_)) return;
  // A damaged file only costs the models so far.
  std::optional<io::TensorFile> file = IfReadable([&] { return io::ReadTensors(path_); });
  if (!file) return;
  count_ = static_cast<int64_t>(io::ParseNumber(file->metadata[kAveragedKey]).value_or(0));
  last_step_ = ReadModelInfo(*file, path_.string()).step;
}

void AverageModel::Add(const io::TensorFile& model, int64_t step) {
  if (step <= last_step_) return;
  const io::TensorFile earlier = count_ > 0 ? io::ReadTensors(path_) : io::TensorFile();
  io::TensorFile mean = model;
  for (auto& [name, tensor] : mean.tensors) {
    const auto known = earlier.tensors.find(name);
    if (tensor.dtype == "F32" && known != earlier.tensors.end() &&
        known->second.shape == tensor.shape)
      tensor.bytes = MeanWith(known->second, tensor, count_ + 1);
  }
  mean.metadata[kAveragedKey] = std::to_string(count_ + 1);
  io::MakeFolder(path_.parent_path());
  io::WriteDurably(path_, io::StreamTensors(mean));
  ++count_;
  last_step_ = step;
}

}  // namespace singa
