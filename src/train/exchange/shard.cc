#include "train/exchange/shard.h"

#include <algorithm>
#include <cstring>

#include "comm/faults.h"
#include "singa/ops/ops.h"

namespace singa {
namespace {

Say TypeOf(const Msg& msg) { return static_cast<Say>(std::clamp(msg.type(), 0, 255)); }

bool HasFrames(Msg msg, size_t count, size_t bytes) {
  if (msg.num_frames() != count) return false;
  for (size_t i = 0; i < count; ++i, msg.next_frame()) {
    if (msg.frame_size() != bytes) return false;
  }
  return true;
}

template <typename T>
bool AllThere(const std::vector<std::optional<T>>& parts) {
  return std::ranges::all_of(parts, &std::optional<T>::has_value);
}

}  // namespace

Shard::Shard(const Address& server, const ServerSetup& setup, std::function<void(Msg)> send)
    : self_(server),
      cluster_(setup.job.cluster()),
      topology_(setup.topology),
      faults_(setup.monitor.faults()),
      recipe_(setup.job.updater(), setup.steps),
      codec_(cluster_),
      send_(std::move(send)) {
  for (int group = 0; group < topology_.groups; ++group) {
    if (topology_.ServerGroupOf(group) == self_.group) groups_.push_back(group);
  }
  const bool clips = recipe_.proto().clip_norm() > 0;
  norms_.resize(clips ? groups_.size() : 0);
  for (Norm& norm : norms_) norm.parts.resize(setup.slices.back().server + 1);

  const std::shared_ptr<Device> cpu = Device::Open({.name = "cpu", .threads = 1});
  const int64_t updates = (setup.first_step - setup.steps.first) * std::ssize(groups_);
  // A gradient is used as soon as it is whole, unless it has to wait for the norm.
  const Tensor scratch =
      Tensor::Empty({std::ranges::max(setup.slices, {}, &ParamSlice::size).size()}, cpu);
  for (int number = 0; number < std::ssize(setup.slices); ++number) {
    const ParamSlice& slice = setup.slices[number];
    if (slice.server != self_.id) continue;
    const bool copy = number % topology_.server_groups != self_.group;
    entries_.push_back({number, slice, ServedSlice(slice, recipe_, cpu, updates, copy)});
    for (Request& request : entries_.back().requests = std::vector<Request>(groups_.size())) {
      request.parts.resize(slice.holder == HeldSegment::kAll ? topology_.workers : 1);
      request.step = setup.first_step;
      request.gradient =
          clips ? Tensor::Empty({slice.size()}, cpu) : scratch.Slice(0, 0, slice.size());
    }
  }
}

std::vector<Address> Shard::Workers() const {
  std::vector<Address> workers;
  for (const int group : groups_)
    std::ranges::copy(topology_.WorkersOf(group), std::back_inserter(workers));
  return workers;
}

std::vector<Address> Shard::Awaited() const {
  std::vector<Address> workers = Workers();
  std::erase_if(workers, [&](const Address& worker) {
    return std::ranges::all_of(entries_, [&](const Entry& entry) {
      const Request& request = entry.requests[worker.group - groups_.front()];
      return !entry.place.IsHeldBy(worker.id) || request.stage != Request::Stage::kArriving ||
             request.parts[entry.PartOf(worker.id)];
    });
  });
  if (!workers.empty()) return workers;
  std::vector<Address> servers;
  for (const Norm& norm : norms_) {
    for (int id = 0; norm.slices == entries_.size() && id < std::ssize(norm.parts); ++id) {
      if (!norm.parts[id]) servers.push_back({self_.group, id, Entity::kServer});
    }
  }
  return servers;
}

bool Shard::Serves(const Address& worker) const {
  return worker.flag == Entity::kWorker && topology_.ProcessOf(worker) >= 0 &&
         topology_.ServerGroupOf(worker.group) == self_.group;
}

Address Shard::MasterOf(const Entry& entry) const {
  return {entry.number % topology_.server_groups, self_.id, Entity::kServer};
}

bool Shard::IsWellFormed(const Entry& entry, const Msg& msg) const {
  const ServedSlice& slice = entry.slice;
  const bool from_twin = msg.src_flag() == Entity::kServer && msg.src_id() == self_.id &&
                         msg.src() != self_ && topology_.ProcessOf(msg.src()) >= 0;
  const bool from_holder = Serves(msg.src()) && entry.place.IsHeldBy(msg.src_id());
  switch (TypeOf(msg)) {
    case Say::kPut:
      return from_holder && !entry.loaded && HasFrames(msg, 1 + slice.num_slots(), slice.bytes());
    case Say::kGet:
    case Say::kMeet:
      return from_holder && msg.num_frames() == 0;
    case Say::kUpdate:
      return from_holder && msg.num_frames() == 1 && codec_.Fits(msg.frame(), slice.size()) &&
             msg.step() >= recipe_.steps().first;
    case Say::kChange:
    case Say::kLastChange:
      return from_twin && MasterOf(entry) == self_ && HasFrames(msg, 1, slice.bytes());
    case Say::kMerged:
    case Say::kSettled:
      return from_twin && MasterOf(entry) == msg.src() && HasFrames(msg, 1, slice.bytes());
    default:
      return false;
  }
}

bool Shard::Handle(Msg msg) {
  if (TypeOf(msg) == Say::kNorm) return TakeNorm(msg);
  const auto entry = std::ranges::lower_bound(entries_, msg.target(), {}, &Entry::number);
  if (entry == entries_.end() || entry->number != msg.target() || !IsWellFormed(*entry, msg))
    return false;
  if (TypeOf(msg) == Say::kPut) {
    entry->slice.Load(msg);
    entry->loaded = true;
    for (Msg& early : std::exchange(entry->early, {})) Dispatch(*entry, std::move(early));
  } else if (entry->loaded) {
    Dispatch(*entry, std::move(msg));
  } else {
    entry->early.push_back(std::move(msg));
  }
  return true;
}

void Shard::Dispatch(Entry& entry, Msg msg) {
  switch (TypeOf(msg)) {
    case Say::kChange:
      entry.slice.AddChange(msg);
      SendValue(entry, msg.src(), Say::kMerged);
      break;
    case Say::kMerged:
      entry.slice.Adopt(msg);
      entry.merging = false;
      break;
    case Say::kLastChange:
      entry.slice.AddChange(msg);
      ++entry.last_changes;
      TryToMeet(entry);
      break;
    case Say::kSettled:
      entry.slice.Load(msg);
      entry.merging = false;
      for (Request& request : entry.requests) Answer(entry, request);
      break;
    default:
      TakeRequest(entry, std::move(msg));
  }
}

void Shard::TakeRequest(Entry& entry, Msg msg) {
  const int group = msg.src_group_id();
  const Say what = TypeOf(msg);
  Request& request = entry.requests[group - groups_.front()];
  const int64_t step = msg.step();
  const size_t sender = entry.PartOf(msg.src_id());
  request.parts[sender] = std::move(msg);
  if (what == Say::kUpdate) faults_.Reach(self_, "received", step);
  if (!AllThere(request.parts)) return;

  request.step = step;
  if (what == Say::kUpdate) AddUpGradient(request);
  for (std::optional<Msg>& part : request.parts) part.reset();
  if (what == Say::kGet) {
    request.stage = Request::Stage::kWaiting;
    AnswerWaiting(entry);
  } else if (what == Say::kMeet) {
    faults_.Reach(self_, "meeting", step);
    request.stage = Request::Stage::kMeeting;
    if (faults_.SkipsMeetings()) Answer(entry, request);
    TryToMeet(entry);
  } else if (norms_.empty()) {
    Update(entry, request, 0);
  } else {
    request.stage = Request::Stage::kClipping;
    if (++norms_[group - groups_.front()].slices == entries_.size()) ShareNorm(group);
  }
}

void Shard::AddUpGradient(Request& request) const {
  const std::span sum(request.gradient.data(), request.gradient.size());
  std::ranges::fill(sum, 0.0F);
  for (const std::optional<Msg>& part : request.parts) {
    if (part && TypeOf(*part) == Say::kUpdate) codec_.AddTo(sum, part->frame());
  }
}

void Shard::ShareNorm(int group) {
  const int index = group - groups_.front();
  const Tensor result = Tensor::Empty({1}, entries_.front().requests[index].gradient.device());
  double sum = 0;
  for (const Entry& entry : entries_) {
    ops::SquaredNorm(entry.requests[index].gradient, result);
    sum += *result.data();
  }
  for (int server = 0; server < std::ssize(norms_[index].parts); ++server) {
    Msg msg = MakeMsg(self_, {self_.group, server, Entity::kServer}, Say::kNorm, group, 0);
    msg.add_frame(&sum, sizeof(sum));
    send_(std::move(msg));
  }
}

bool Shard::TakeNorm(const Msg& msg) {
  const int64_t index = int64_t{msg.target()} - groups_.front();
  if (index < 0 || index >= std::ssize(norms_) || !HasFrames(msg, 1, sizeof(double))) return false;
  Norm& norm = norms_[index];
  if (msg.src_flag() != Entity::kServer || msg.src_id() >= std::ssize(norm.parts)) return false;
  std::memcpy(&norm.parts[msg.src_id()].emplace(), msg.frame_data(), sizeof(double));
  if (!AllThere(norm.parts) || norm.slices < entries_.size()) return true;

  double sum = 0;
  for (std::optional<double>& part : norm.parts)
    sum += std::exchange(part, std::nullopt).value_or(0);
  norm.slices = 0;
  for (Entry& entry : entries_) Update(entry, entry.requests[index], sum);
  return true;
}

void Shard::Update(Entry& entry, Request& request, double squared_norm) {
  entry.slice.Update(request.gradient, request.step, squared_norm);
  faults_.Reach(self_, "applied", request.step);
  ++request.step;
  request.stage = Request::Stage::kWaiting;
  if (MasterOf(entry) != self_ && ++entry.unshared_updates >= cluster_.sync_freq() &&
      !entry.merging) {
    SendChange(entry, Say::kChange);
  }
  AnswerWaiting(entry);
}

void Shard::SendChange(Entry& entry, Say what) {
  Msg msg = MakeMsg(self_, MasterOf(entry), what, entry.number, 0);
  entry.slice.StoreChange(msg);
  entry.unshared_updates = 0;
  entry.merging = true;
  send_(std::move(msg));
}

void Shard::SendValue(const Entry& entry, const Address& to, Say what) {
  Msg msg = MakeMsg(self_, to, what, entry.number, 0);
  entry.slice.Store(msg, false);
  send_(std::move(msg));
}

/// A group may start step c once the value has every group's updates before c - staleness.
void Shard::AnswerWaiting(Entry& entry) {
  const int64_t slowest = std::ranges::min_element(entry.requests, {}, &Request::step)->step;
  for (Request& request : entry.requests) {
    if (request.stage != Request::Stage::kWaiting) continue;
    if (!cluster_.has_staleness() || request.step - cluster_.staleness() <= slowest)
      Answer(entry, request);
  }
}

void Shard::TryToMeet(Entry& entry) {
  const auto meets = [](const Request& request) {
    return request.stage == Request::Stage::kMeeting;
  };
  if (!std::ranges::all_of(entry.requests, meets)) return;
  if (MasterOf(entry) != self_) {
    SendChange(entry, Say::kLastChange);
    return;
  }
  if (entry.last_changes < topology_.server_groups - 1) return;
  entry.last_changes = 0;
  for (int group = 0; group < topology_.server_groups; ++group) {
    if (group != self_.group) SendValue(entry, {group, self_.id, Entity::kServer}, Say::kSettled);
  }
  for (Request& request : entry.requests) Answer(entry, request);
}

void Shard::Answer(Entry& entry, Request& request) {
  const int group = groups_[&request - entry.requests.data()];
  const bool meeting =
      std::exchange(request.stage, Request::Stage::kArriving) == Request::Stage::kMeeting;
  Msg value = MakeMsg(self_, {}, Say::kValue, entry.number, entry.slice.version());
  Msg state = value;
  entry.slice.Store(value, false);
  if (meeting && group == 0) entry.slice.Store(state, true);
  for (const Address& worker : topology_.WorkersOf(group)) {
    if (!entry.place.IsHeldBy(worker.id)) continue;
    Msg answer = worker.id == entry.place.first_holder() && state.num_frames() > 0 ? state : value;
    answer.set_dst(worker);
    send_(std::move(answer));
  }
}

}  // namespace singa
