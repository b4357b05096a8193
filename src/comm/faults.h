#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "comm/link.h"
#include "singa/comm/msg.h"

namespace singa::comm {

/// The points at which a test can make a job fail. In the library they all do nothing: what strikes
/// is in test/faults, which only the test programs link.
class Faults {
 public:
  /// Those of a job's `attempt`, from 0. This definition is weak, and test/faults replaces it.
  static std::shared_ptr<const Faults> For(int attempt);

  virtual ~Faults() = default;

  virtual void Reach(const Address& /*who*/, std::string_view /*point*/, int64_t /*step*/) const {}
  /// May change how a link works, and put itself before the wire that the link sends on.
  virtual void Disturb(Link::Options& /*options*/) const {}
  virtual Link::Outlet Disturb(Link::Outlet wire, uint64_t /*seed*/) const { return wire; }
  /// Whether a server lets a group go on before the others have come to a checkpoint.
  virtual bool SkipsMeetings() const { return false; }
};

}  // namespace singa::comm
