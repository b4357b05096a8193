#include "train/group_exchange.h"

#include <algorithm>
#include <functional>

#include "core/check.h"
#include "singa/ops/ops.h"
#include "train/weights.h"

namespace singa {
namespace {

constexpr std::string_view kResidual = "/residual";

std::string ResidualName(const Param& param, int worker) {
  return fmt::format("{}{}{}", param.name(), kResidual, worker);
}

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

void GroupExchange::Gather(int64_t /*step*/) {
  if (!residual_.defined() || context_.worker.group != 0) return;
  NamedTensors views;
  for (const Param* param : context_.params.params()) {
    if (!param->trainable()) continue;
    views[ResidualName(*param, context_.worker.id)] = context_.params.ViewIn(residual_, *param);
  }
  io::TensorFile file;
  StoreTensors(views, file);
  gathered_ = context_.group.layers().Share(io::SerializeTensors(file), 0);
}

void GroupExchange::Save(io::TensorFile& file) const {
  for (const std::string& bytes : gathered_) {
    file.tensors.merge(io::ParseTensors(bytes, "a worker's residuals").tensors);
  }
}

void GroupExchange::Restore(const io::TensorFile& file) {
  if (!residual_.defined() || context_.worker.group != 0) return;
  for (const Param* param : context_.params.params()) {
    if (!param->trainable()) continue;
    std::vector<float> sum(param->shape().elements());
    for (int saver = context_.worker.id;; saver += context_.group.size()) {
      const auto stored = file.tensors.find(ResidualName(*param, saver));
      if (stored == file.tensors.end()) break;
      const std::vector<float> values = stored->second.ToFloats();
      Require(values.size() == sum.size(), "the checkpoint's {} does not fit its parameter",
              stored->first);
      std::ranges::transform(sum, values, sum.begin(), std::plus());
    }
    context_.params.ViewIn(residual_, *param).Assign(sum);
  }
}

}  // namespace singa
