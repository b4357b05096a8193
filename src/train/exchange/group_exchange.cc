#include "train/exchange/group_exchange.h"

#include <algorithm>
#include <functional>

#include "core/check.h"
#include "singa/ops/ops.h"
#include "train/weights.h"

namespace singa {
namespace {

constexpr std::string_view kResidual = "/residual";

std::string SuffixOf(int worker) { return fmt::format("{}{}", kResidual, worker); }

}  // namespace

bool IsResidualName(const std::string& name) {
  return std::string_view(name)
      .substr(0, name.find_last_not_of("0123456789") + 1)
      .ends_with(kResidual);
}

GroupExchange::GroupExchange(const Context& context) : context_(context), codec_(context.cluster) {
  if (codec_.kind() != ClusterProto::kTopK) return;
  residual_ = Full(context.params.trainable_grads().shape(), 0,
                   Device::Open({.name = "cpu", .threads = 1}));
}

void GroupExchange::Encode(std::span<const float> gradient, int64_t begin,
                           std::span<std::byte> code) {
  codec_.Encode(gradient,
                residual_.defined() ? std::span(residual_.data() + begin, gradient.size())
                                    : std::span<float>(),
                code);
}

void GroupExchange::FinishStep(int64_t step) {
  context_.updater.FinishStep(step);
  gathered_.tensors.clear();
}

void GroupExchange::GatherParts(bool with_state) {
  NamedTensors tensors = ValuesOf(context_.params);
  if (with_state) tensors.merge(StateOf(context_.updater, context_.params));
  gathered_.tensors.clear();
  GatherTensors(context_.group.layers(), tensors, context_.folder, gathered_);
}

/// The parts of a parameter have one residual between them, which counts as the first worker's.
void GroupExchange::Gather(int64_t /*step*/) {
  if (!residual_.defined() || context_.worker.group != 0) return;
  NamedTensors all;
  const int workers = context_.group.size();
  for (const auto& [name, held] : ViewsIn(residual_, context_.params, "")) {
    if (!held.is_whole()) all[name + SuffixOf(0)] = held;
    for (int worker = 0; held.is_whole() && worker < workers; ++worker) {
      all[name + SuffixOf(worker)] = {
          worker == context_.worker.id ? held.tensor : Tensor(),
          held.whole,
          {.kind = Sharding::Kind::kOne, .workers = workers, .location = worker},
          context_.worker.id};
    }
  }
  residuals_ = {};
  GatherTensors(context_.group.layers(), all, context_.folder, residuals_);
}

void GroupExchange::Save(io::TensorFile& file) const {
  file.tensors.insert(residuals_.tensors.begin(), residuals_.tensors.end());
}

void GroupExchange::Restore(const io::TensorFile& file) {
  if (!residual_.defined() || context_.worker.group != 0) return;
  for (const auto& [name, held] : ViewsIn(residual_, context_.params, "")) {
    std::vector<float> sum(held.whole.elements());
    const int heirs = held.is_whole() ? context_.group.size() : 1;
    for (int saver = context_.worker.id % heirs;; saver += heirs) {
      const auto stored = file.tensors.find(name + SuffixOf(saver));
      if (stored == file.tensors.end()) break;
      const std::vector<float> values = stored->second.ToFloats();
      Require(values.size() == sum.size(), "the checkpoint's {} does not fit its parameter",
              stored->first);
      std::ranges::transform(sum, values, sum.begin(), std::plus());
    }
    held.Assign(sum);
  }
}

}  // namespace singa
