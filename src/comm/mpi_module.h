#pragma once

// All that libsinga knows of libsinga_mpi.so, which is opened only under mpirun.

#include <cstddef>
#include <memory>
#include <span>

#include "singa/core/export.h"

namespace singa {

/// Messages that are on their way. Destroying it before they are done gives up on MPI for good.
/// Any call throws std::runtime_error if MPI fails. For one thread, while others have their own.
class MpiTransfers {
 public:
  virtual ~MpiTransfers() = default;

  /// The memory must last until it is done. `label` is for FirstPending.
  virtual void Send(std::span<const std::byte> bytes, int process, int tag, int label) = 0;
  virtual void Receive(std::span<std::byte> bytes, int process, int tag, int label) = 0;
  /// Lets MPI work. Returns the label of one that is not done, or -1 once they all are.
  virtual int FirstPending() = 0;
};

/// The ranks of MPI_COMM_WORLD, on a communicator of their own.
class MpiWorld {
 public:
  virtual ~MpiWorld() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  virtual std::unique_ptr<MpiTransfers> Begin() = 0;
  /// Says that every rank has come to the end of the job. Only then is MPI finalised when the
  /// process exits, as that waits for them all.
  virtual void Part() = 0;
};

struct MpiModule {
  /// A digest of this header. It is all that may be read of a foreign module.
  const char* interface;
  /// Initialises MPI unless the host has. Every rank must call it.
  std::unique_ptr<MpiWorld> (*join)();
};

/// The module's one entry point.
extern "C" SINGA_API const MpiModule* SingaMpiModule();

}  // namespace singa
