#pragma once

#include "comm/collective.h"
#include "comm/mpi_module.h"
#include "comm/process/launch.h"

namespace singa::comm {

/// Opens the MPI module, which lies beside libsinga or where SINGA_MPI_MODULE says. The ranks of
/// one machine then use only shared memory, and others the network `interface`, unless that is
/// empty. Throws InputError if the module or its library is missing or of another MPI than the
/// launcher's, and Error if MPI does not start.
std::unique_ptr<MpiWorld> JoinMpi(const Launch& launch, const std::string& interface);

/// One whose calls are MPI's own. The roster has a member for each rank, and the lane must outlive
/// it.
std::unique_ptr<Collective> MakeMpiCollective(const FailureMonitor& monitor, Roster roster,
                                              MpiLane& lane);

}  // namespace singa::comm
