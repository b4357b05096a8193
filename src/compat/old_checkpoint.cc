#include "compat/old_checkpoint.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "core/check.h"
#include "io/folder.h"
#include "net/param_store.h"
#include "singa/record.pb.h"

namespace singa {
namespace {

/// Takes `word` and a number from the start of `name`.
std::optional<int64_t> TakeNumber(std::string_view word, std::string_view& name) {
  if (!name.starts_with(word)) return std::nullopt;
  int64_t number = -1;
  const char* const end =
      std::from_chars(name.data() + word.size(), name.data() + name.size(), number).ptr;
  name.remove_prefix(end - name.data());
  return number >= 0 ? std::optional(number) : std::nullopt;
}

/// The step and the worker.
std::optional<std::pair<int64_t, int64_t>> NumbersOf(const io::Path& path) {
  const std::string whole = path.filename();
  std::string_view name = whole;
  const std::optional<int64_t> step = TakeNumber("step", name);
  const std::optional<int64_t> worker = TakeNumber("-worker", name);
  return step && worker && name.empty() ? std::optional(std::pair(*step, *worker)) : std::nullopt;
}

/// cuDNN 4 kept 1 / sqrt(variance + epsilon).
float ToVariance(float stored) {
  return stored > 0 ? std::max(1 / (stored * stored) - 1e-5F, 0.0F) : 1;
}

}  // namespace

std::optional<int64_t> StepOfOldName(const io::Path& path) {
  const auto numbers = NumbersOf(path);
  return numbers ? std::optional(numbers->first) : std::nullopt;
}

OldCheckpoint FindOldCheckpoint(const io::Path& folder) {
  std::map<std::pair<int64_t, int64_t>, io::Path> found;
  for (const io::Path& entry : io::EntriesOf(folder)) {
    if (const auto numbers = NumbersOf(entry); numbers && numbers->first > 0)
      found[*numbers] = entry;
  }
  OldCheckpoint last;
  for (const auto& [numbers, path] : found) {
    if (numbers.first > last.step) last = {.step = numbers.first};
    last.files.push_back(path);
  }
  return last;
}

io::TensorFile OldWeights::Read(const io::Path& path) {
  const auto [step, worker] = NumbersOf(path).value_or(std::pair(0, 0));
  const io::Path checkpoint = path.parent_path() / std::to_string(step);
  if (std::exchange(checkpoint_, checkpoint) != checkpoint) RequireWhole();
  BlobProtos stored;
  Require(stored.ParseFromString(io::InputFile(path).ReadAll(INT32_MAX)) &&
              stored.name_size() == stored.blob_size() &&
              stored.version_size() == stored.blob_size() && (stored.blob_size() > 0 || worker > 0),
          "{}: this is not a checkpoint of SINGA 0.3, or it is damaged", path.string());
  io::TensorFile file;
  for (int i = 0; i < stored.blob_size(); ++i) {
    if (stored.version(i) <= 0) continue;
    const std::string name = stored.name(i).substr(stored.name(i).starts_with("0#") ? 2 : 0);
    std::vector<float> values(stored.blob(i).data().begin(), stored.blob(i).data().end());
    std::vector<int64_t> shape(stored.blob(i).shape().begin(), stored.blob(i).shape().end());
    const Param* const param = params_.Find(name);
    // Filters were matrices, and batch norm's vectors had four axes.
    const auto same_rows = [&](const Shape& wanted) {
      return wanted.rank() == 1 ||
             (!shape.empty() && shape[0] * wanted.Sample().elements() == std::ssize(values));
    };
    if (param != nullptr && same_rows(param->shape())) {
      std::vector<float>& whole = pieces_[name];
      whole.insert(whole.end(), values.begin(), values.end());
      if (std::ssize(whole) < param->shape().elements()) continue;
      values = std::move(pieces_.extract(name).mapped());
      shape.assign(param->shape().begin(), param->shape().end());
      shape[0] = std::ssize(values) / param->shape().Sample().elements();
      if (param->spec().role == "running_var")
        std::ranges::transform(values, values.begin(), ToVariance);
    } else if (param != nullptr && std::ranges::equal(shape, param->shape())) {
      Fail("{}: \"{}\" is damaged: it has {} values for the shape {}", path.string(), name,
           values.size(), param->shape());
    }
    file.tensors[name] = io::StoredTensor::FromFloats(shape, values);
  }
  return file;
}

void OldWeights::RequireWhole() const {
  for (const auto& [name, values] : pieces_) {
    Fail(
        "the checkpoint has {} values for \"{}\", which is {}; if workers had split it, name the "
        "file of each, in order",
        values.size(), name, params_.Find(name)->shape());
  }
}

}  // namespace singa
