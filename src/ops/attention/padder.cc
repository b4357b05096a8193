#include "ops/attention/padder.h"

#include "ops/rows/row_kernel.h"
#include "ops/runtime/checks.h"

namespace singa::ops {
namespace {

template <typename Vector>
typename PaddedParts<Vector>::Part PartOf(const Padder::Pair& pair) {
  const auto vectors = [](const Tensor& x) {
    Require<Error>(reinterpret_cast<uintptr_t>(x.address()) % sizeof(Vector) == 0,
                   "attention takes aligned tensors");
    return static_cast<Vector*>(x.address());
  };
  const int64_t width = pair.tokens.shape()[2];
  return {vectors(pair.tokens), vectors(pair.batch), pair.tokens.strides()[1] / Vector::kSize,
          static_cast<int>(width / Vector::kSize), static_cast<int>(pair.batch.shape()[2] / width)};
}

int64_t PlacesOf(std::initializer_list<Padder::Pair> pairs) {
  return pairs.begin()->batch.shape()[0] * pairs.begin()->batch.shape()[1];
}

}  // namespace

template <template <typename> typename Kernel, typename... More>
void Padder::Run(int64_t rows, std::initializer_list<Pair> pairs, bool inputs, More... more) const {
  const Tensor& batch = pairs.begin()->batch;
  const PaddedLayout layout{.starts = packing_.starts.device_data(),
                            .rows = packing_.rows.device_data(),
                            .positions = packing_.positions.device_data(),
                            .all_rows = static_cast<int>(packing_.starts.size() - 1),
                            .first = static_cast<int>(first_row_),
                            .count = static_cast<int>(batch.shape()[0]),
                            .length = static_cast<int>(batch.shape()[1])};
  const int with_outputs = first_row_ == 0 ? 1 : 0;
  const auto run = [&]<typename Vector>(Vector /*unit*/) {
    PaddedParts<Vector> at{layout,
                           {},
                           static_cast<int>(head_size_ / Vector::kSize),
                           inputs ? layout.count : with_outputs};
    std::ranges::transform(pairs, at.parts.begin(), PartOf<Vector>);
    BackendOf(batch).RunRows({Kernel<Vector>{rows, at.parts[0].width, at, more...}});
  };
  batch.dtype() == DType::kBFloat16 ? run(BFloat16Features{}) : run(FloatFeature{});
}

void Padder::PadInputs(std::initializer_list<Pair> pairs, const LengthTensors& lengths) const {
  Run<PadRows>(PlacesOf(pairs), pairs, true, lengths.pointers());
}

void Padder::UnpadInputs(std::initializer_list<Pair> pairs) const {
  Run<UnpadRows>(packing_.rows.size(), pairs, true);
}

void Padder::PadOutputs(std::initializer_list<Pair> pairs) const {
  Run<PadRows>(PlacesOf(pairs), pairs, false, SampleLengths());
}

void Padder::UnpadOutputs(const Pair& pair) const {
  Run<UnpadRows>(packing_.rows.size(), {pair}, false);
}

}  // namespace singa::ops
