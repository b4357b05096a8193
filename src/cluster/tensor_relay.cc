#include "cluster/tensor_relay.h"

#include <charconv>
#include <utility>

#include "core/check.h"
#include "net/param_store.h"
#include "train/weights.h"

namespace singa {
namespace {

constexpr uint64_t kMessageBytes = uint64_t{4} << 20;

NamedTensors TensorsOf(const Training& training) {
  const ParamStore& params = *training.train_net->setup().params;
  NamedTensors tensors = ValuesOf(params);
  tensors.merge(StateOf(training.worker.updater().parts(), params));
  return tensors;
}

}  // namespace

TensorRelay::TensorRelay(const Training& leader, StartingPoint& start) {
  uint64_t left_in_start = 0;
  for (const auto& [name, held] : TensorsOf(leader)) {
    io::TensorFile& file = start.values.tensors.contains(name) ? start.values : start.updater;
    const auto found = file.tensors.find(name);
    if (found == file.tensors.end()) continue;
    const io::StoredTensor& stored = found->second;
    if (left_in_start + stored.bytes.size() <= kMessageBytes) {
      left_in_start += stored.bytes.size();
      continue;
    }
    const uint64_t element_bytes = stored.bytes.size() / held.whole.elements();
    uint64_t offset = 0;
    int number = 0;
    for (const Held& block : held.Blocks()) {
      const uint64_t bytes = block.whole.elements() * element_bytes;
      blocks_.emplace_back(fmt::format("{} {}", number++, name),
                           io::StoredTensor{stored.dtype,
                                            {block.whole.begin(), block.whole.end()},
                                            stored.bytes.Slice(offset, bytes)});
      offset += bytes;
    }
    start.relayed.push_back(name);
    file.tensors.erase(found);
  }
}

std::string TensorRelay::Next() {
  if (blocks_.empty()) return "";
  io::TensorFile message;
  for (uint64_t bytes = 0; bytes < kMessageBytes && !blocks_.empty(); blocks_.pop_front()) {
    bytes += blocks_.front().second.bytes.size();
    message.tensors.insert(std::move(blocks_.front()));
  }
  return io::SerializeTensors(message);
}

void TensorRelay::Apply(const std::string& message, const Training& training) {
  const io::TensorFile file = io::ParseTensors(message, kStartingPointName);
  const NamedTensors own = TensorsOf(training);
  NamedTensors targets;
  for (const auto& entry : file.tensors) {
    const std::string& key = entry.first;
    size_t number = 0;
    std::from_chars(key.data(), key.data() + key.size(), number);
    const auto held = own.find(key.substr(key.find(' ') + 1));
    const std::vector<Held> blocks =
        held != own.end() ? held->second.Blocks() : std::vector<Held>();
    Require(number < blocks.size(), "worker {}.{} has another net than worker 0.0",
            training.worker.group_id(), training.worker.worker_id());
    targets[key] = blocks[number];
  }
  LoadTensors(file, kStartingPointName, targets);
}

}  // namespace singa
