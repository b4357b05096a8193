#include "net/partition/drawing.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "net/partition/bridges.h"

namespace singa {
namespace {

constexpr int kMostWorkers = 16;

/// For use between quotes.
std::string Escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return escaped;
}

/// Nodes are named l (a layer), s (a bridge's source) or d (its destination), a number, and a
/// worker.
class Drawing {
 public:
  explicit Drawing(const PartitionPlan& plan)
      : plan_(plan),
        units_(plan.shapes().units()),
        shown_(std::min(plan.workers(), kMostWorkers)) {}

  std::string Draw() && {
    Line(nodes_, "digraph net {{\n  node [shape=box, fontname=\"sans-serif\"];");
    if (shown_ < plan_.workers())
      Line(nodes_, "  label=\"the first {} of {} workers\";", shown_, plan_.workers());
    for (int worker = 0; worker < shown_; ++worker) {
      Line(nodes_, "  subgraph cluster_{0} {{\n    label=\"worker {0}\";", worker);
      std::vector<bool> received(plan_.transfers().size());
      for (size_t i = 0; i < received.size(); ++i) received[i] = AddBridges(i, worker);
      for (size_t i = units_.size(); i-- > 0;) AddLayer(i, worker, received);
      Line(nodes_, "  }}");
    }
    return nodes_ + edges_ + "}\n";
  }

 private:
  template <typename... Args>
  static void Line(std::string& text, fmt::format_string<Args...> format, Args&&... args) {
    text += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  void Read(size_t unit, int worker, const std::string& reader) {
    read_.emplace(unit, worker);
    Line(edges_, "  l{}_{} -> {};", unit, worker, reader);
  }

  /// Comes after all its readers.
  void AddLayer(size_t number, int worker, const std::vector<bool>& received) {
    const ShapeOnlyNet::Unit& unit = units_[number];
    const Split& split = plan_.split(number);
    if (unit.is_input() ? !read_.contains({number, worker}) : !split.Runs(worker)) return;
    const std::string node = fmt::format("l{}_{}", number, worker);
    std::string label = fmt::format("{}\\n{}", Escaped(unit.name()), Escaped(unit.layer->type()));
    if (unit.layer->num_outputs() > 0 && !unit.is_input())
      label += "\\n" + split.OfOutputs(unit).ShapeOf(unit.layer->shape(), worker).ToString();
    Line(nodes_, "    {} [label=\"{}\"];", node, label);
    for (size_t k = 0; k < unit.inputs.size(); ++k) {
      const std::optional<size_t> transfer = plan_.TransferInto(number, k);
      if (transfer && received[*transfer]) {
        Line(edges_, "  d{}_{} -> {};", *transfer, worker, node);
      } else {
        Read(unit.inputs[k].unit, worker, node);
      }
    }
  }

  /// Returns whether the worker has a destination.
  bool AddBridges(size_t number, int worker) {
    const auto add = [&](char kind, const BridgeEnd& end, const char* type) {
      const std::string node = fmt::format("{}{}_{}", kind, number, worker);
      Line(nodes_, "    {} [label=\"{}{}{}\", shape=ellipse, style=filled];", node, type,
           end.Work().empty() ? "" : "\\n", end.Work());
      if (kind == 's' || end.own) Read(end.transfer.unit, worker, node);
    };
    if (const std::optional<BridgeEnd> source = SourceEndOf(plan_, number, worker)) {
      add('s', *source, "kBridgeSrc");
      for (const auto& [to, box] : source->pieces) {
        if (to >= shown_) break;
        Line(edges_, "  s{0}_{1} -> d{0}_{2} [style=dashed, label=\"{3}\"];", number, worker, to,
             box.shape);
      }
    }
    const std::optional<BridgeEnd> destination = DestinationEndOf(plan_, number, worker);
    if (destination) add('d', *destination, "kBridgeDst");
    return destination.has_value();
  }

  const PartitionPlan& plan_;
  const std::span<const ShapeOnlyNet::Unit> units_;
  const int shown_;
  std::set<std::pair<size_t, int>> read_;  // Layers, each on a worker.
  std::string nodes_, edges_;
};

}  // namespace

std::string DrawPlan(const PartitionPlan& plan) { return Drawing(plan).Draw(); }

}  // namespace singa
