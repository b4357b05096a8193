#include "train/exchange/server_exchange.h"

#include <algorithm>
#include <unordered_map>

#include "core/check.h"
#include "train/exchange/server_protocol.h"

namespace singa {
namespace {

constexpr int kStop = 1;
constexpr int kCheckpoint = 2;
constexpr int kFinish = 4;

class ServerExchange final : public GroupExchange {
 public:
  ServerExchange(const Context& given, const Topology& topology, Dealer socket,
                 std::shared_ptr<SharedVersions> shared)
      : GroupExchange(given),
        topology_(topology),
        monitor_(given.group.layers().monitor()),
        socket_(std::move(socket)),
        shared_(std::move(shared)),
        slices_(SliceParams(given.updater.segments(), topology.servers)),
        awaited_(slices_.size()),
        updated_(slices_.size()) {
    if (shared_) shared_->of_slice = std::vector<std::atomic<int64_t>>(slices_.size());
    for (size_t slice = 0; slice < slices_.size(); ++slice) {
      if (slices_[slice].IsHeldBy(given.worker.id)) held_.push_back(slice);
    }
    for (const Param* param : given.params.params()) {
      if (!param->trainable()) continue;
      const auto first_from = [&](int64_t offset) {
        return std::ranges::lower_bound(held_, offset, {},
                                        [this](size_t slice) { return slices_[slice].begin; });
      };
      const int64_t begin = given.params.OffsetOf(*param);
      slices_of_[param] = Numbers(first_from(begin), first_from(begin + param->shape().elements()));
    }
  }

  void Put(Param& param, int64_t step) override {
    param.set_version(step);
    const auto [group, id, flag] = context().worker;
    if (group > 0 && topology_.ServerGroupOf(group - 1) == server_group()) return;
    for (const size_t slice : SlicesOf(param)) {
      if (id != slices_[slice].first_holder()) continue;
      Msg msg = About(slice, Say::kPut, step);
      for (const Tensor& part : PartsOf(slice)) part.Download(msg.add_frame(part.bytes()));
      Send(std::move(msg));
    }
  }

  void Get(Param& param, int64_t step) override {
    for (const size_t slice : SlicesOf(param)) Ask(About(slice, Say::kGet, step));
  }

  void BeginStep(int64_t step) override {
    step_ = step;
    updated_.assign(slices_.size(), false);
  }

  void Update(Param& param, int64_t /*step*/) override {
    for (const size_t slice : SlicesOf(param)) SendGradient(slice);
  }

  /// A parameter that no gradient reaches still decays.
  void ApplyUpdates(const Tensor& /*halt*/) override {
    for (const size_t slice : held_) SendGradient(slice);
  }

  void Collect(Param& param, int64_t /*step*/) override {
    for (const size_t slice : SlicesOf(param)) Await(slice);
  }

  Wishes Agree(int64_t step, Wishes own) override {
    const Address consensus{0, 0, Entity::kServer};
    const int wishes =
        (own.stop ? kStop : 0) | (own.checkpoint ? kCheckpoint : 0) | (own.finish ? kFinish : 0);
    granted_ = -1;
    Send(MakeMsg(context().worker, consensus, Say::kWishes, wishes, step));
    ReceiveUntil(consensus, [this] { return granted_ >= 0; });
    return {(granted_ & kStop) != 0, (granted_ & kCheckpoint) != 0, (granted_ & kFinish) != 0};
  }

  void Gather(int64_t step) override {
    Meet(step);
    GroupExchange::Gather(step);
  }

  /// Other groups must not write to values that are being saved.
  void Release(int64_t step) override {
    if (topology_.shares_values) Meet(step);
  }

  void Finish(int64_t step) override {
    for (int server = 0; server <= slices_.back().server; ++server) {
      Send(MakeMsg(context().worker, {server_group(), server, Entity::kServer}, Say::kGoodbye, 0,
                   step));
    }
  }

  bool recordable() const override { return false; }
  size_t bytes_sent() const override { return GroupExchange::bytes_sent() + bytes_sent_; }

 private:
  using Numbers = std::span<const size_t>;

  int server_group() const { return topology_.ServerGroupOf(context().worker.group); }
  Address ServerOf(size_t slice) const {
    return {server_group(), slices_[slice].server, Entity::kServer};
  }
  Numbers SlicesOf(const Param& param) const {
    return param.trainable() ? slices_of_.at(&param) : Numbers();
  }

  Tensor PartOf(const Tensor& flat, size_t slice) const {
    return flat.Slice(0, slices_[slice].begin, slices_[slice].end);
  }

  /// The value, and then the updater's slots.
  std::vector<Tensor> PartsOf(size_t slice) const {
    std::vector<Tensor> parts = {PartOf(context().params.trainable_values(), slice)};
    for (const Tensor& slot : context().updater.slots()) parts.push_back(PartOf(slot, slice));
    return parts;
  }

  Msg About(size_t slice, Say what, int64_t step) const {
    return MakeMsg(context().worker, ServerOf(slice), what, static_cast<int64_t>(slice), step);
  }

  void Send(Msg msg) {
    bytes_sent_ += msg.bytes();
    socket_.Send(std::move(msg));
  }

  void Ask(Msg request) {
    const size_t slice = request.target();
    Await(slice);
    awaited_[slice] = true;
    Send(std::move(request));
  }

  void SendGradient(size_t slice) {
    if (updated_[slice]) return;
    updated_[slice] = true;
    const std::span<float> gradient =
        comm::As<float>(comm::OnHost(PartOf(context().params.trainable_grads(), slice), staging_));
    Msg msg = About(slice, Say::kUpdate, step_);
    Encode(gradient, slices_[slice].begin, msg.add_frame(codec().EncodedBytes(gradient.size())));
    Ask(std::move(msg));
  }

  void Meet(int64_t step) {
    for (const size_t slice : held_) Await(slice);
    meeting_ = true;
    for (const size_t slice : held_) Ask(About(slice, Say::kMeet, step));
    for (const size_t slice : held_) Await(slice);
    meeting_ = false;
  }

  void Await(size_t slice) {
    if (awaited_[slice]) ReceiveUntil(ServerOf(slice), [&] { return !awaited_[slice]; });
  }

  /// A server that runs says so now and then, even while it waits for another worker.
  void ReceiveUntil(const Address& server, const std::function<bool()>& done) {
    for (comm::Deadline deadline(monitor_.stall() / 2); !done();) {
      if (std::optional<Msg> msg = socket_.Receive(comm::Deadline::kSlice)) {
        if (msg->src() == server) deadline.Renew();
        if (msg->type() == static_cast<int>(Say::kWishes)) granted_ = msg->target();
        if (msg->type() == static_cast<int>(Say::kValue)) TakeValue(*msg);
      }
      deadline.Endure(monitor_, [&] { return monitor_.NameOf(server); });
    }
  }

  void TakeValue(Msg& msg) {
    const size_t slice = msg.target();
    if (slice >= slices_.size() || !awaited_[slice]) return;
    const std::vector<Tensor> parts = PartsOf(slice);
    if (msg.frame_size() != parts.front().bytes()) return;
    awaited_[slice] = false;
    // Another worker may have written a later version already.
    if (shared_ && !meeting_ && shared_->of_slice[slice] >= msg.step()) return;
    if (shared_) shared_->of_slice[slice] = msg.step();
    for (const Tensor& part : parts) {
      if (msg.frame_size() == part.bytes()) part.Upload(msg.frame());
      msg.next_frame();
    }
  }

  const Topology& topology_;
  const comm::FailureMonitor& monitor_;
  Dealer socket_;
  const std::shared_ptr<SharedVersions> shared_;
  const std::vector<ParamSlice> slices_;
  std::vector<size_t> held_;  // The numbers of this worker's.
  std::unordered_map<const Param*, Numbers> slices_of_;
  std::vector<bool> awaited_;  // Whether its server owes a value.
  std::vector<bool> updated_;  // In this step.
  std::vector<std::byte> staging_;
  int64_t step_ = 0;
  int granted_ = -1;
  bool meeting_ = false;
  size_t bytes_sent_ = 0;
};

}  // namespace

std::unique_ptr<ParamExchange> MakeServerExchange(const GroupExchange::Context& context,
                                                  const Topology& topology, Dealer socket,
                                                  std::shared_ptr<SharedVersions> shared) {
  return std::make_unique<ServerExchange>(context, topology, std::move(socket), std::move(shared));
}

}  // namespace singa
