#pragma once

// What a process needs to know of the machine that it runs on.

#include <string>

#include "io/file.h"

namespace singa::comm {

std::string HostName();

/// The same for processes that can reach each other's ipc sockets and loopback interface.
std::string MachineId();

/// The cores that this process may use.
struct Cores {
  int count = 1;
  std::string id;  ///< The same for the same set.

  static Cores OfThisProcess();
};

struct NetworkInterface {
  std::string name;
  std::string address;  ///< IPv4.
};

/// Finds one by its name or address. Without either, it is the one with the default route, or else
/// the first that is up and not the loopback. Throws InputError, listing the choices.
NetworkInterface FindInterface(const std::string& name);

/// A new temporary folder that only this user can enter, with a path short enough for sockets in
/// it.
class PrivateFolder {
 public:
  /// Throws Error.
  PrivateFolder();
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  /// Removes it, with all that it holds.
  ~PrivateFolder();

  const io::Path& path() const { return path_; }

 private:
  io::Path path_;
};

}  // namespace singa::comm
