#include "cluster/process_group.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdlib>
#include <random>
#include <semaphore>
#include <thread>

#include "comm/failure.h"
#include "comm/faults.h"
#include "config/job_origin.h"
#include "config/partitioning.h"
#include "core/check.h"
#include "core/random.h"
#include "io/checksum.h"
#include "io/limits.h"
#include "io/log.h"
#include "io/prototxt/prototxt.h"
#include "net/passes/passes.h"
#include "singa/job.pb.h"

namespace singa {
namespace {

using Json = nlohmann::json;

constexpr char kSucceeded = '+';
constexpr char kFailed = '-';

/// MPI's lanes beyond those of the two channels.
constexpr int kProcessLane = 2;

/// Of all but the paths, which each machine may find in a place of its own.
std::string Digest(JobProto job) {
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    StoreProto& store = *layer.mutable_store_conf();
    store.clear_path();
    store.clear_label_path();
    store.clear_mean_file();
    store.clear_std_file();
    if (IsInput(layer)) layer.clear_user_conf();
    if (layer.has_text_conf()) {
      layer.mutable_text_conf()->clear_vocab_path();
      layer.mutable_text_conf()->clear_merges_path();
      layer.mutable_text_conf()->clear_tokenizer_path();
    }
  }
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (layer.has_pretrained_conf()) layer.mutable_pretrained_conf()->clear_path();
  }
  job.clear_checkpoint_path();
  job.clear_plugin();
  job.clear_gpu();
  job.mutable_cluster()->clear_workspace();
  job.mutable_cluster()->clear_interface();
  return io::Checksum().Add(io::PrintPrototxt(job)).ToString();
}

/// MPI waits for every rank without a deadline, in a call that nothing can interrupt.
std::unique_ptr<MpiWorld> JoinMpiOrReport(const comm::FailureMonitor& monitor,
                                          const comm::Launch& launch, const std::string& interface,
                                          const NoticeCallback& on_hang) {
  std::binary_semaphore joined(0);
  const std::jthread watchdog([&](const std::stop_token& stop) {
    for (comm::Deadline deadline(monitor.stall()); !deadline.Exhausted();) {
      if (joined.try_acquire_for(comm::Deadline::kSlice) || stop.stop_requested()) return;
    }
    if (!on_hang) return;
    on_hang(
        fmt::format("one of {}'s {} processes has not started within {:g} s; if it is only "
                    "slow, raise cluster.timeout_seconds",
                    launch.launcher(), launch.processes, monitor.stall().count()));
  });
  std::unique_ptr<MpiWorld> world = comm::JoinMpi(launch, interface);
  joined.release();
  return world;
}

}  // namespace

ProcessGroup::ProcessGroup(const Job& job, comm::Launch launch, const io::Path& folder,
                           comm::FailureMonitor& monitor, const NoticeCallback& on_notice,
                           const NoticeCallback& on_hang)
    : job_(job), launch_(std::move(launch)), monitor_(monitor), on_notice_(on_notice) {
  monitor.faults().Reach(Address::OfProcess(launch_.process), "start", 0);
  if (launch_.processes == 1) return;
  const bool mpi = launch_.mpi != comm::Launch::Mpi::kNone;
  const std::string interface =
      mpi && job.proto().cluster().has_interface() ? Interface().name : "";
  try {
    if (mpi) mpi_ = JoinMpiOrReport(monitor, launch_, interface, on_hang);
  } catch (const InputError& error) {
    on_notice(fmt::format("{}; the processes meet in the run folder instead", error.what()));
  }
  if (!mpi_) {
    rendezvous_ = std::make_unique<comm::FileRendezvous>(
        monitor, launch_.external() ? folder : launch_.folder, launch_);
    return;
  }
  Require(mpi_->rank() == launch_.process && mpi_->size() == launch_.processes,
          "{0} has started {1} processes, but singa's MPI library sees {2}; build singa with the "
          "MPI that {0} belongs to",
          launch_.launcher(), launch_.processes, mpi_->size());
  processes_ =
      comm::MakeMpiCollective(monitor, {Processes(), launch_.process}, mpi_->lane(kProcessLane));
}

std::vector<Address> ProcessGroup::Processes() const {
  std::vector<Address> all(launch_.processes);
  for (int process = 0; process < launch_.processes; ++process)
    all[process] = Address::OfProcess(process);
  return all;
}

std::vector<std::string> ProcessGroup::AllGather(const std::function<std::string()>& work) {
  if (launch_.processes == 1) return {work()};
  std::string note;
  std::exception_ptr own;
  try {
    note = kSucceeded + work();
  } catch (...) {
    own = std::current_exception();
    note = kFailed + comm::Failure::Of(own).Serialize();
  }
  std::vector<std::string> notes = processes_ ? processes_->Share(note) : rendezvous_->Share(note);
  for (int process = 0; process < launch_.processes; ++process) {
    const bool failed = !notes[process].starts_with(kSucceeded);
    notes[process].erase(0, 1);
    if (!failed) continue;
    if (mpi_) mpi_->Part();
    const comm::Failure failure = comm::Failure::Parse(notes[process]);
    if (process != launch_.process) std::rethrow_exception(failure.Relayed());
    if (process == 0 || !launch_.external()) std::rethrow_exception(own);
    const std::string message =
        fmt::format("process {} on {}: {}", process, comm::HostName(), failure.message);
    if (failure.kind == comm::Failure::Kind::kInput) throw InputError(message);
    throw Error(message);
  }
  return notes;
}

std::vector<HostInfo> ProcessGroup::Introduce(const std::function<HostInfo()>& host) {
  if (launch_.processes == 1) {
    const HostInfo own = host();
    has_gpus_ = own.gpus > 0;
    return {own};
  }
  const std::string digest = Digest(job_.proto());
  const std::vector<std::string> notes = AllGather([&] {
    const HostInfo own = host();
    has_gpus_ = own.gpus > 0;
    const ClusterProto& cluster = job_.proto().cluster();
    if (cluster.encrypt() && (launch_.external() || cluster.tcp())) keys_ = KeyPair::Generate();
    std::random_device random;
    return Json{{"host", own.host},
                {"cores", own.cores.count},
                {"core_set", own.cores.id},
                {"devices", own.devices},
                {"gpus", own.gpus},
                {"machine", comm::MachineId()},
                {"job", digest},
                {"key", keys_ ? keys_->public_key : ""},
                {"nonce", {random(), random()}}}
        .dump(-1, ' ', false, Json::error_handler_t::replace);
  });
  std::vector<HostInfo> hosts;
  io::Checksum all;
  for (const std::string& note : notes) {
    Require<Error>(io::IsShallowJson(note), "process {} has sent what is nested more than {} deep",
                   hosts.size(), io::kMaxJsonNesting);
    const Json card = Json::parse(note);
    Require(
        card.at("job") == Json::parse(notes.front()).at("job"),
        "process {} on {} has another job than process 0; give them all the same file and options",
        hosts.size(), card.at("host").get<std::string>());
    hosts.push_back({card.at("host"),
                     {card.at("cores"), card.at("core_set")},
                     card.at("devices"),
                     card.at("gpus")});
    cards_.push_back({card.at("host"), card.at("machine"), card.at("key")});
    all.Add(note);
  }
  job_number_ = RandomKey(0, all.ToString());
  monitor_.set_whereabouts([this](const Address& party) {
    return Whereabouts(party.flag == Entity::kStub ? party.id : topology_.ProcessOf(party));
  });
  return hosts;
}

std::string ProcessGroup::Whereabouts(int process) const {
  const auto at_home = [&](const Card& card) { return card.host == cards_.front().host; };
  return std::ranges::all_of(cards_, at_home) ? "" : " on " + cards_.at(process).host;
}

bool ProcessGroup::OnOneMachine() const {
  return std::ranges::all_of(
      cards_, [&](const Card& card) { return card.machine == cards_.front().machine; });
}

comm::NetworkInterface ProcessGroup::Interface() const {
  return Locating(job_, [&] {
    return WithinField("cluster.interface", "",
                       [&] { return comm::FindInterface(job_.proto().cluster().interface()); });
  });
}

bool ProcessGroup::RanksAreWorkers() const {
  return mpi_ && !topology_.has_servers() && topology_.workers == launch_.processes &&
         std::ranges::adjacent_find(topology_.worker_process) == topology_.worker_process.end();
}

/// Returns this process's endpoint, or nothing if the job needs none.
std::string ProcessGroup::Listen() {
  const ClusterProto& cluster = job_.proto().cluster();
  const bool several = launch_.processes > 1;
  // Bridges need sockets, as a message of MPI's only moves while its sender waits for it.
  const bool bridges = topology_.workers > 1 && AsksForPartitioning(job_.proto());
  if (!topology_.has_servers() && (!several || (SumsOverMpi() && !bridges))) return "";
  const auto beside = [&](const Card& card) {
    return card.machine == cards_[launch_.process].machine;
  };
  const bool one_machine = OnOneMachine();
  const bool tcp = several && (cluster.tcp() || !one_machine);
  if (!tcp) keys_.reset();
  stub_.emplace(monitor_,
                comm::Stub::Options{
                    launch_.process, job_number_,
                    [this](const Address& party) { return topology_.ProcessOf(party); }, keys_});
  if (!several) return "";
  if (!tcp) {
    const io::Path folder = launch_.external() ? socket_folder_.emplace().path() : launch_.folder;
    return stub_->Listen(fmt::format("ipc://{}/{}", folder.string(), launch_.process), {});
  }
  const std::string address =
      one_machine && !cluster.has_interface() ? "127.0.0.1" : Interface().address;
  const int64_t port =
      cluster.port() + std::count_if(cards_.begin(), cards_.begin() + launch_.process, beside);
  Require(port <= 65535, "{}: process {} would need port {}", job_.Locate("cluster.port"),
          launch_.process, port);
  std::vector<std::string> admitted;
  for (size_t i = 0; keys_ && i < cards_.size(); ++i) admitted.push_back(cards_[i].public_key);
  return stub_->Listen(
      fmt::format("tcp://{}:{}", address, cluster.has_port() ? std::to_string(port) : "*"),
      admitted);
}

void ProcessGroup::Connect(const std::function<Topology()>& place) {
  const std::vector<std::string> endpoints = AllGather([&] {
    topology_ = place();
    Require<Error>(topology_.processes == launch_.processes,
                   "the job needs {} processes, and has {}; have this machine's GPUs changed?",
                   topology_.processes, launch_.processes);
    // NCCL's ranks find each other over TCP, even on one machine.
    if (has_gpus_ && !topology_.lone() &&
        (OnOneMachine() || job_.proto().cluster().has_interface()))
      setenv("NCCL_SOCKET_IFNAME", ("=" + (OnOneMachine() ? "lo" : Interface().name)).c_str(), 0);
    return Listen();
  });
  rendezvous_.reset();
  if (RanksAreWorkers() && !SumsOverMpi()) {
    on_notice_(
        "the workers exchange over encrypted connections, and not through MPI, which cannot "
        "encrypt; on a network that you trust, cluster { encrypt: false } is faster");
  }
  if (launch_.processes > 1) {
    io::Log(io::Severity::kInfo,
            fmt::format(
                "it exchanges through {}",
                SumsOverMpi() ? "MPI's collectives" : "ZeroMQ at " + endpoints[launch_.process]));
  }
  for (const Address& worker : topology_.In(launch_.process, Entity::kWorker)) {
    Ties& ties = ties_[worker.ToString()];
    ties.layers = MakeCollective(worker, Channel::kLayer);
    if (!topology_.has_servers()) ties.gradients = MakeCollective(worker, Channel::kParam);
  }
  if (!stub_) return;
  for (const Entity kind : {Entity::kWorker, Entity::kServer}) {
    for (const Address& party : topology_.In(launch_.process, kind)) {
      if (topology_.has_servers())
        ties_[party.ToString()].params = stub_->Open(party, Channel::kParam);
    }
  }
  std::vector<comm::Stub::Peer> peers;
  if (launch_.processes > 1) {
    processes_ = comm::MakeCollective(comm::MakeSocketMesh(
        monitor_, {Processes(), launch_.process},
        stub_->Open(Address::OfProcess(launch_.process), Channel::kLayer), Channel::kLayer));
    for (int process = 0; process < launch_.processes; ++process) {
      peers.push_back({topology_.NameOf(process) + Whereabouts(process), endpoints[process],
                       keys_ ? cards_[process].public_key : ""});
    }
  }
  stub_->Start(peers);
}

std::unique_ptr<comm::Collective> ProcessGroup::MakeCollective(const Address& worker,
                                                               Channel channel) {
  const comm::Roster roster{topology_.WorkersOf(worker.group), worker.id};
  if (topology_.ProcessOf(roster.members.front()) == topology_.ProcessOf(roster.members.back())) {
    auto& ends = thread_meshes_[{worker.group, channel}];
    if (ends.empty()) ends = comm::MakeThreadMesh(monitor_, roster.members);
    return comm::MakeCollective(std::move(ends[worker.id]));
  }
  if (stub_ && (!SumsOverMpi() || channel == Channel::kLayer))
    return comm::MakeCollective(
        comm::MakeSocketMesh(monitor_, roster, stub_->Open(worker, channel), channel));
  return comm::MakeMpiCollective(monitor_, roster, mpi_->lane(static_cast<int>(channel)));
}

ProcessGroup::Ties ProcessGroup::TakeTies(const Address& worker) {
  return std::move(ties_.at(worker.ToString()));
}

Dealer ProcessGroup::TakeSocket(const Address& server) {
  Ties ties = TakeTies(server);
  if (!ties.params) Fail<Error>("{} has no socket", server.ToString());
  return std::move(*ties.params);
}

std::vector<std::string> ProcessGroup::Part(const std::function<std::string()>& work,
                                            comm::Seconds deadline) {
  if (processes_) processes_->set_deadline(deadline);
  std::vector<std::string> notes = AllGather(work);
  if (mpi_) mpi_->Part();
  return notes;
}

}  // namespace singa
