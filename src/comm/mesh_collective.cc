#include <algorithm>

#include "comm/add_up.h"
#include "comm/collective.h"
#include "core/ceil_divide.h"
#include "core/check.h"

namespace singa::comm {
namespace {

class MeshCollective final : public Collective {
 public:
  explicit MeshCollective(std::unique_ptr<Mesh> mesh)
      : Collective(mesh->monitor(), mesh->roster()), mesh_(std::move(mesh)), parcels_(size()) {}

  Mailbox* mailbox() override { return mesh_->mailbox(); }

  void Sum(std::span<float> values) override { SumAll(values); }
  void Sum(std::span<double> values) override { SumAll(values); }
  void SumBFloat16(std::span<uint16_t> values) override { SumAll(values); }

  void ReduceScatter(std::span<float> values) override {
    InRounds(values, [this](const auto& part) { SumOwnPart(part); });
  }

  void AllGather(std::span<std::byte> bytes) override {
    InRounds(bytes, [this](const auto& part) { GatherParts(part); });
  }

 private:
  /// Gives `round` a function that returns a piece of each member's part, until all have had their
  /// turn.
  template <typename Element, typename Round>
  void InRounds(std::span<Element> all, const Round& round) {
    const auto length = static_cast<size_t>(CeilDivide(std::ssize(all), size()));
    const size_t most = Mesh::kMaxBytes / sizeof(Element) * std::min(size(), 16) / size();
    for (size_t first = 0; first < length; first += most)
      round([&](int member) { return Clip(Clip(all, member * length, length), first, most); });
  }

  template <typename Element>
  void SumAll(std::span<Element> values) {
    if (size() == 1) return;
    if (!TakesOneRound(static_cast<double>(values.size_bytes()), size())) {
      InRounds(values, [this](const auto& part) {
        this->SumOwnPart(part);
        this->GatherParts(part);
      });
      return;
    }
    constexpr size_t kLength = Mesh::kMaxBytes / sizeof(Element);
    for (size_t first = 0; first < values.size(); first += kLength)
      SumOwnPart([&](int /*member*/) { return Clip(values, first, kLength); });
  }

  template <typename Part>
  void SumOwnPart(const Part& part) {
    const auto own = part(rank());
    for (int i = 0; i < size(); ++i) parcels_[i] = {std::as_bytes(part(i)), own.size_bytes()};
    Exchange();
    AddUp(size(), [this](int member) { return parcels_[member].in.data(); }, own);
  }

  template <typename Part>
  void GatherParts(const Part& part) {
    for (int i = 0; i < size(); ++i)
      parcels_[i] = {std::as_bytes(part(rank())), part(i).size_bytes()};
    Exchange();
    for (int i = 0; i < size(); ++i) {
      if (i != rank()) std::ranges::copy(parcels_[i].in, std::as_writable_bytes(part(i)).begin());
    }
  }

  void Gather(std::string_view own, std::span<const uint64_t> sizes, std::optional<int> only_to,
              std::span<std::string> all) override {
    for (size_t first = 0; first < std::ranges::max(sizes); first += Mesh::kMaxBytes) {
      const Bytes out = Clip(std::as_bytes(std::span(own)), first, Mesh::kMaxBytes);
      const auto room = [&](int i) {
        return Clip(std::as_writable_bytes(std::span(all[i])), first, Mesh::kMaxBytes);
      };
      for (int i = 0; i < size(); ++i)
        parcels_[i] = {only_to.value_or(i) == i ? out : Bytes(), room(i).size()};
      Exchange();
      for (int i = 0; i < size(); ++i) std::ranges::copy(parcels_[i].in, room(i).begin());
    }
  }

  void Exchange() {
    monitor().Check();
    Deadline wait(deadline());
    if (size() > 1) mesh_->Exchange(parcels_, wait);
    parcels_[rank()].in = parcels_[rank()].out;
    for (int i = 0; i < size(); ++i) {
      if (i == rank()) continue;
      Count(parcels_[i].out.size());
      if (parcels_[i].in.size() == parcels_[i].expected) continue;
      Fail<Error>("{} is out of step: it sent {} bytes where {} were due",
                  roster().members[i].ToString(), parcels_[i].in.size(), parcels_[i].expected);
    }
  }

  std::unique_ptr<Mesh> mesh_;
  std::vector<Mesh::Parcel> parcels_;
};

}  // namespace

std::unique_ptr<Collective> MakeCollective(std::unique_ptr<Mesh> mesh) {
  return std::make_unique<MeshCollective>(std::move(mesh));
}

}  // namespace singa::comm
