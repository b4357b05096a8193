#include "comm/process/machine.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>
#include <vector>

#include "core/check.h"
#include "core/system/module_path.h"
#include "core/system/resource_limits.h"
#include "core/text.h"
#include "io/checksum.h"

namespace singa::comm {
namespace {

/// Empty if there is none.
std::string DefaultRoute() {
  std::ifstream routes("/proc/self/net/route");
  for (std::string line; std::getline(routes, line);) {
    std::string name;
    std::string destination;
    std::istringstream(line) >> name >> destination;
    if (destination == "00000000") return name;
  }
  return "";
}

}  // namespace

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string MachineId() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  io::Checksum id;
  id.Add(HostName()).Add(boot);
  for (const char* link : {"/proc/self/ns/net", "/proc/self/ns/mnt"}) {
    std::error_code ignored;
    id.Add(std::filesystem::read_symlink(link, ignored).string());
  }
  return id.ToString();
}

Cores Cores::OfThisProcess() {
  cpu_set_t set{};
  if (sched_getaffinity(0, sizeof(set), &set) != 0) return {AvailableCores(), "all"};
  return {AvailableCores(),
          io::Checksum().Add({reinterpret_cast<const char*>(&set), sizeof(set)}).ToString()};
}

NetworkInterface FindInterface(const std::string& name) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0)
    Fail<Error>("cannot list the network interfaces: {}", io::LastError());
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  const std::string wanted = name.empty() ? DefaultRoute() : name;
  std::vector<std::string> names;
  NetworkInterface fallback;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    if ((each->ifa_flags & IFF_UP) == 0) continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(each->ifa_addr)->sin_addr, text.data(),
              text.size());
    if (each->ifa_name == wanted || text.data() == wanted) return {each->ifa_name, text.data()};
    if (fallback.name.empty() && (each->ifa_flags & IFF_LOOPBACK) == 0)
      fallback = {each->ifa_name, text.data()};
    names.emplace_back(each->ifa_name);
  }
  Require(name.empty(), "{} has no interface \"{}\" that is up and has an IPv4 address; {}",
          HostName(), name, Suggest(name, names));
  Require(!fallback.name.empty(), "{} has no IPv4 address at which other machines could reach it",
          HostName());
  return fallback;
}

PrivateFolder::PrivateFolder() {
  constexpr size_t kLongestParent = 60;  // A socket's path has at most 107 bytes.
  std::string parent = Environment("TMPDIR");
  if (!parent.starts_with('/') || parent.size() > kLongestParent) parent = "/tmp";
  std::string name = parent + "/singa-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    Fail<Error>("{}: cannot create a folder for the job's sockets: {}; set TMPDIR", parent,
                io::LastError());
  }
  path_ = name;
}

PrivateFolder::~PrivateFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace singa::comm
