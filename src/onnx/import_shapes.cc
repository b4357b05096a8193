// Operators that move elements about, as layers or as mere views.

#include <algorithm>
#include <numeric>

#include "onnx/net_draft.h"

namespace singa::onnx {
namespace {

std::vector<Signal> Identity(const Step& step) { return {step.In()}; }

/// Everything is computed in float32, in which ids are whole numbers.
std::vector<Signal> Cast(const Step& step) {
  const int64_t type = step.node.Int("to", kFloatType);
  Require(
      IsRealType(type) || ((type == kInt64Type || type == kInt32Type) && step.In().whole_numbers),
      "it rounds to the element type number {}", type);
  return {step.In()};
}

std::vector<Signal> Reshape(const Step& step) {
  Ints shape = ShapeAfter(step.node, step.constants, step.FullShape());
  // Without axes, Squeeze also takes that of a batch of one.
  if (step.node.type == "Squeeze" && !step.node.Has("axes") && !step.node.HasInput(1) &&
      step.batch == 1)
    shape.insert(shape.begin(), 1);
  Require(!shape.empty() && shape.front() == step.batch,
          "it does not keep the batch as the first axis");
  return {Viewed(step.In(), {shape.begin() + 1, shape.end()})};
}

std::vector<Signal> Transpose(const Step& step) {
  const Ints before = step.FullShape();
  const Ints order = OrderOf(step.node, before.size());
  Ints moved;
  Ints shape;
  for (const int64_t axis : order) {
    if (before[axis] > 1) moved.push_back(axis);
    if (axis > 0) shape.push_back(before[axis]);
  }
  Require(order.front() == 0 && std::ranges::is_sorted(moved),
          "it reorders the axes of an activation");
  return {Viewed(step.In(), shape)};
}

/// `x` with an axis of `x.made` that is that one of `x.shape`, which it sets `axis` to.
Signal WithAxis(NetDraft& net, const Signal& x, bool as_image, size_t& axis) {
  if (as_image && axis == 1) axis = 2;
  return net.MadeAs(x, as_image ? AsImage(x.shape) : x.shape);
}

/// Whether it is the output of a 1-D layer, which is an image of height 1.
bool IsStrip(const Signal& x) { return x.shape.size() == 2 && x.made == AsImage(x.shape); }

std::vector<Signal> Concat(const Step& step) {
  if (step.signals.size() == 1) return {step.In()};
  const size_t axis = step.SampleAxis(step.node.Int("axis", 1));
  const bool strip = IsStrip(step.In());
  Ints shape = step.In().shape;
  shape[axis] = 0;
  size_t made_axis = axis;
  std::vector<Signal> parts;
  for (size_t i = 0; i < step.signals.size(); ++i) {
    const Signal& part = step.In(i);
    Ints fitting = shape;
    if (part.shape.size() == shape.size()) fitting[axis] = part.shape[axis];
    Require(part.shape == fitting, "its inputs do not fit together");
    shape[axis] += part.shape[axis];
    parts.push_back(WithAxis(step.net, part, strip, made_axis));
  }
  const Signal y = step.net.Add(kConcate, parts, strip ? AsImage(shape) : shape);
  step.net.MakerOf(y).proto.mutable_concate_conf()->set_concate_dim(
      static_cast<int32_t>(made_axis) + 1);
  return {Viewed(y, shape)};
}

std::vector<Signal> Parts(NetDraft& net, const Signal& x, size_t axis, const Ints& sizes) {
  for (const int64_t size : sizes) Require(Narrow(size) > 0, "one of its parts is empty");
  Require(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) == x.shape[axis],
          "its parts {} do not add up to {}", Describe(sizes), x.shape[axis]);
  if (sizes.size() == 1) return {x};
  size_t made_axis = axis;
  const Signal whole = WithAxis(net, x, IsStrip(x), made_axis);
  Signal part = Viewed(net.Add(kSlice, {whole}, whole.made), x.shape);
  SliceProto& conf = *net.MakerOf(part).proto.mutable_slice_conf();
  conf.set_slice_dim(static_cast<int32_t>(made_axis) + 1);
  std::vector<Signal> parts;
  for (const int64_t size : sizes) {
    conf.add_size(Narrow(size));
    part.shape[axis] = part.made[made_axis] = size;
    parts.push_back(part);
    ++part.output;
  }
  return parts;
}

Signal Run(NetDraft& net, const Signal& x, size_t axis, int64_t first, int64_t count) {
  Ints sizes = {count};
  if (first > 0) sizes.insert(sizes.begin(), first);
  if (first + count < x.shape[axis]) sizes.push_back(x.shape[axis] - first - count);
  return Parts(net, x, axis, sizes)[first > 0 ? 1 : 0];
}

std::vector<Signal> Split(const Step& step) {
  const size_t axis = step.SampleAxis(step.node.Int("axis", 0));
  const int64_t size = step.In().shape[axis];
  const int64_t count = std::ssize(step.node.outputs);
  Ints even(count, (size + count - 1) / count);
  even.back() = size - (count - 1) * even.front();
  return Parts(step.net, step.In(), axis,
               ListOf(step.node, step.constants, 1, "split").value_or(even));
}

std::vector<Signal> Slice(const Step& step) {
  const std::vector<Cut> cuts = CutsOf(step.node, step.constants, step.FullShape());
  Require(cuts.front().count == step.batch, "it works across the samples of a batch");
  Signal y = step.In();
  for (size_t axis = 0; axis < cuts.size(); ++axis) {
    Require(cuts[axis].step == 1 || cuts[axis].count == 1, "it has a step of {}", cuts[axis].step);
    if (axis > 0) y = Run(step.net, y, axis - 1, cuts[axis].first, cuts[axis].count);
  }
  return {y};
}

Signal Embedding(const Step& step) {
  const Constant& table = step.Fixed(0);
  Require(table.shape.size() == 2 && !table.integer && step.node.Int("axis", 0) == 0,
          "it does not take rows of a matrix");
  const Signal& ids = step.In(1);
  Ints made = ids.made;
  Ints shape = ids.shape;
  made.push_back(table.shape[1]);
  shape.push_back(table.shape[1]);
  const Signal y = step.net.Add(kEmbedding, {ids}, made, step.ModuleName(0));
  DraftLayer& layer = step.net.MakerOf(y);
  layer.proto.mutable_embedding_conf()->set_vocab_size(Narrow(table.shape[0]));
  layer.proto.mutable_embedding_conf()->set_feature_dim(Narrow(table.shape[1]));
  layer.params["weight"] = table;
  return Viewed(y, shape);
}

std::vector<Signal> Gather(const Step& step) {
  if (step.IsConstant(0)) return {Embedding(step)};
  const size_t axis = step.SampleAxis(step.node.Int("axis", 0));
  const Constant& picks = step.Fixed(1);
  Require(picks.size() == 1, "it takes several places of an activation");
  const int64_t size = step.In().shape[axis];
  const int64_t index = picks.ToIntegers().front();
  Require(index >= -size && index < size, "it takes item {} of {}", index, size);
  Signal y = Run(step.net, step.In(), axis, (index + size) % size, 1);
  y.shape.insert(y.shape.erase(y.shape.begin() + axis), picks.shape.begin(), picks.shape.end());
  return {y};
}

}  // namespace

void AddShapeConverters(Converters& converters) {
  for (const char* type : {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})
    converters[type] = Reshape;
  converters.insert({{"Identity", Identity},
                     {"Cast", Cast},
                     {"Transpose", Transpose},
                     {"Concat", Concat},
                     {"Split", Split},
                     {"Slice", Slice},
                     {"Gather", Gather}});
}

}  // namespace singa::onnx
