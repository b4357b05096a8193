#include "train/exchange/topology.h"

#include <fmt/core.h>

#include "core/text.h"

namespace singa {
namespace {

std::string Several(int groups, int each, const char* noun) {
  const std::string members = fmt::format("{} {}{}", each, noun, each == 1 ? "" : "s");
  return groups == 1 ? members : fmt::format("{} groups of {}", groups, members);
}

}  // namespace

int Topology::ProcessOf(const Address& address) const {
  const auto [group, id, kind] = address;
  if (kind == Entity::kWorker && group < groups && id < workers) {
    return worker_process[group * workers + id];
  }
  if (kind == Entity::kServer && group < server_groups && id < servers) {
    return server_process[group * servers + id];
  }
  return -1;
}

std::vector<Address> Topology::WorkersOf(int group) const {
  std::vector<Address> members(workers);
  for (int id = 0; id < workers; ++id) members[id] = {group, id, Entity::kWorker};
  return members;
}

std::vector<Address> Topology::In(int process, Entity kind) const {
  const std::vector<int>& places = kind == Entity::kWorker ? worker_process : server_process;
  const int each = kind == Entity::kWorker ? workers : servers;
  std::vector<Address> members;
  for (int i = 0; i < std::ssize(places); ++i) {
    if (places[i] == process) members.push_back({i / each, i % each, kind});
  }
  return members;
}

std::string Topology::NameOf(int process) const {
  std::vector<std::string> names;
  for (const Entity kind : {Entity::kWorker, Entity::kServer}) {
    for (const Address& member : In(process, kind)) names.push_back(member.ToString());
  }
  return fmt::format("process {} ({})", process, ListSome(names, 4));
}

std::string Topology::ToString() const {
  if (lone()) return "";
  return fmt::format("{}{} in {} process{}{}", Several(groups, workers, "worker"),
                     has_servers() ? " and " + Several(server_groups, servers, "server") : "",
                     processes, processes == 1 ? "" : "es", has_servers() ? "" : ", by all-reduce");
}

}  // namespace singa
