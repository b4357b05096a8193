#include "onnx/net_draft.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "core/text.h"

namespace singa::onnx {
namespace {

constexpr int kBatchSize = 32;

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool IsNameCharacter(char c) {
  return IsLetter(c) || (c >= '0' && c <= '9') || c == '_' || c == '.';
}

/// One value for each place on that axis of a sample, unless `x` also varies along another.
std::optional<Floats> Along(const Constant& x, const Ints& sample, size_t axis) {
  if (sample.empty()) return x.ToFloats();
  Ints line(sample.size(), 1);
  line[axis] = sample[axis];
  if (BroadcastShape(x.shape, line) != line) return std::nullopt;
  return Broadcast(x, line).ToFloats();
}

bool Standardize(StoreProto& store, const Floats& scales, const Floats& shifts) {
  if (std::ranges::any_of(scales, [](float scale) { return scale <= 0; })) return false;
  const int channels = Narrow(std::ssize(scales));
  while (store.mean_value_size() < channels) {
    store.add_mean_value(0);
    store.add_std_value(1);
  }
  for (int i = 0; i < channels; ++i) {
    store.set_std_value(i, store.std_value(i) / scales[i]);
    store.set_mean_value(i, store.mean_value(i) - shifts[i] * store.std_value(i));
  }
  return true;
}

}  // namespace

Ints AsImage(const Ints& sample) {
  if (sample.size() < 3)
    return {sample.empty() ? 1 : sample[0], 1, sample.size() < 2 ? 1 : sample[1]};
  return {sample[0], Product(std::span(sample).subspan(1, sample.size() - 2)), sample.back()};
}

int32_t Narrow(int64_t size) {
  Require(size >= 0 && size <= std::numeric_limits<int32_t>::max(), "the size {} is out of range",
          size);
  return static_cast<int32_t>(size);
}

NetDraft::NetDraft(const Ints& sample) : sample_(sample) {
  Add(kArrayInput, {}, sample, "data");
  names_.insert("loss");
  StoreProto& store = *layers_.front().proto.mutable_store_conf();
  store.add_batchsize(kBatchSize);
  for (const int64_t size : sample) store.add_shape(Narrow(size));
}

std::string NetDraft::Claim(LayerType type, std::string wanted) {
  // With "a" beside "a.b", `--set layer.a.b...` would be ambiguous.
  const auto is_free = [&](const std::string& name) {
    const auto after = names_.lower_bound(name + ".");
    bool free =
        !names_.contains(name) && (after == names_.end() || !after->starts_with(name + "."));
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1))
      free = free && !names_.contains(name.substr(0, dot));
    return free;
  };
  const std::string stem = Lowered(LayerType_Name(type).substr(1));
  const bool usable = std::ranges::any_of(wanted, IsLetter) &&
                      std::ranges::all_of(wanted, IsNameCharacter) && !wanted.starts_with('.') &&
                      !wanted.ends_with('.');
  if (!usable) wanted.clear();
  const int count = ++counts_[type];
  for (int number = count; wanted.empty() || !is_free(wanted); ++number)
    wanted = stem + std::to_string(number);
  names_.insert(wanted);
  return wanted;
}

Signal NetDraft::Add(LayerType type, const std::vector<Signal>& sources, const Ints& made,
                     const std::string& name) {
  Require(Narrow(Product(made)) > 0, "its output {} is empty", Describe(made));
  LayerProto proto;
  proto.set_name(Claim(type, name));
  proto.set_type(type);
  for (const Signal& source : sources) {
    const LayerProto& maker = MakerOf(source).proto;
    proto.add_srclayers(maker.type() == kSlice ? fmt::format("{}:{}", maker.name(), source.output)
                                               : maker.name());
  }
  layers_.push_back({std::move(proto)});
  return {.layer = layers_.size() - 1, .shape = made, .made = made};
}

Signal NetDraft::Map(LayerType type, const Signal& x) {
  return Viewed(Add(type, {x}, x.made), x.shape);
}

Signal NetDraft::MadeAs(const Signal& x, const Ints& made) {
  if (x.made == made) return x;
  if (made.size() <= 1)
    return Viewed(x.made.size() == 1 ? x : Add(kFlatten, {x}, {Product(made)}), x.shape);
  const Signal y = Add(kReshape, {x}, made);
  for (const int64_t size : made) MakerOf(y).proto.mutable_reshape_conf()->add_shape(Narrow(size));
  return Viewed(y, x.shape);
}

Signal NetDraft::AddBatchNorm(const Signal& x, const std::string& name) {
  const Signal source = MadeAs(x, x.shape.size() <= 1 ? x.shape : AsImage(x.shape));
  return Viewed(Add(kBatchNorm, {source}, source.made, name), x.shape);
}

bool NetDraft::Absorb(const Signal& x, const Floats& scales, const Floats& shifts, size_t axis) {
  DraftLayer& layer = MakerOf(x);
  const LayerType type = layer.proto.type();
  // The axis must be the one that the layer has a bias along.
  const size_t own = type == kDense || type == kLayerNorm ? x.made.size() - 1 : 0;
  if (!x.exclusive || std::ssize(scales) != x.made[own] ||
      Product(std::span(x.shape).first(axis)) != Product(std::span(x.made).first(own))) {
    return false;
  }
  if (type == kArrayInput)
    return !x.whole_numbers && Standardize(*layer.proto.mutable_store_conf(), scales, shifts);
  if (type != kConvolution && type != kInnerProduct && type != kDense && type != kBatchNorm &&
      type != kLayerNorm)
    return false;

  Floats& weights = layer.params.at("weight").reals;
  const size_t run = weights.size() / scales.size();
  for (size_t i = 0; i < weights.size(); ++i) weights[i] *= scales[i / run];
  if (!layer.params.contains("bias")) {
    if (std::ranges::count(shifts, 0.0F) == std::ssize(shifts)) return true;
    layer.params["bias"] = Constant::Of({std::ssize(shifts)}, Floats(shifts.size()));
    if (type == kConvolution) {
      layer.proto.mutable_convolution_conf()->clear_bias_term();
    } else if (type == kLayerNorm) {
      layer.proto.mutable_norm_conf()->clear_bias_term();
    } else {
      layer.proto.mutable_innerproduct_conf()->clear_bias_term();
    }
  }
  Floats& biases = layer.params.at("bias").reals;
  for (size_t i = 0; i < biases.size(); ++i) biases[i] = biases[i] * scales[i] + shifts[i];
  return true;
}

Signal NetDraft::Affine(const Signal& x, const Constant& scale, const Constant& shift) {
  for (const size_t axis : {size_t{0}, std::max<size_t>(x.shape.size(), 1) - 1}) {
    const std::optional<Floats> scales = Along(scale, x.shape, axis);
    const std::optional<Floats> shifts = Along(shift, x.shape, axis);
    if (scales && shifts && Absorb(x, *scales, *shifts, axis)) return x;
  }
  const std::optional<Floats> scales = Along(scale, x.shape, 0);
  const std::optional<Floats> shifts = Along(shift, x.shape, 0);
  // Otherwise every element is a channel.
  const bool by_channel = scales && shifts;
  const Signal y = AddBatchNorm(by_channel ? x : Viewed(x, {Product(x.shape)}));
  DraftLayer& layer = MakerOf(y);
  layer.proto.set_frozen(true);
  // The variance and epsilon add up to exactly 1.
  layer.proto.mutable_batchnorm_conf()->set_epsilon(0.5F);
  const int64_t channels = y.made.front();
  layer.params = {
      {"weight",
       Constant::Of({channels}, by_channel ? *scales : Broadcast(scale, x.shape).ToFloats())},
      {"bias",
       Constant::Of({channels}, by_channel ? *shifts : Broadcast(shift, x.shape).ToFloats())},
      {"running_mean", Constant::Of({channels}, Floats(channels, 0))},
      {"running_var", Constant::Of({channels}, Floats(channels, 0.5F))}};
  return Viewed(y, x.shape);
}

const Signal& Step::In(size_t index) const {
  if (index >= signals.size() || signals[index] == nullptr)
    Fail("its input {} must depend on the graph's input", index + 1);
  return *signals[index];
}

const Constant& Step::Fixed(size_t index) const {
  if (!IsConstant(index)) Fail("its input {} must be a constant", index + 1);
  return *constants[index];
}

Constant Step::Vector(size_t index, int64_t size) const {
  Floats values = Fixed(index).ToFloats();
  Require(std::ssize(values) == size, "its input \"{}\" has {} values, and needs {}",
          node.inputs[index], values.size(), size);
  return Constant::Of({size}, std::move(values));
}

Ints Step::FullShape() const {
  Ints shape = In().shape;
  shape.insert(shape.begin(), batch);
  return shape;
}

size_t Step::SampleAxis(int64_t axis) const {
  const size_t full = AxisOf(axis, In().shape.size() + 1);
  Require(full > 0, "it works across the samples of a batch");
  return full - 1;
}

std::string Step::ModuleName(size_t weight) const {
  constexpr std::string_view kSuffix = ".weight";
  const std::string& tensor = node.inputs.at(weight);
  if (tensor.ends_with(kSuffix)) return tensor.substr(0, tensor.size() - kSuffix.size());
  // A folded weight has lost its name, but the node is such as "/layer1/layer1.0/conv1/Conv".
  if (!node.name.starts_with('/')) return "";
  std::string path;
  std::string last;
  for (size_t from = 1, to = 0; (to = node.name.find('/', from)) != std::string::npos;
       from = to + 1) {
    const std::string scope = node.name.substr(from, to - from);
    const bool repeats = !last.empty() && scope.starts_with(last);
    path = JoinPath(path, repeats ? scope.substr(last.size()) : scope);
    last = scope;
    last += '.';
  }
  return path;
}

}  // namespace singa::onnx
