#pragma once

#include "comm/mesh.h"
#include "comm/mpi_module.h"

namespace singa::comm {

/// Opens the MPI module, which lies beside libsinga or where SINGA_MPI_MODULE says. Throws
/// InputError if it, or the MPI library, is missing, and Error if MPI does not start.
std::unique_ptr<MpiWorld> JoinMpi();

/// Where a member of a mesh runs.
struct MpiRank {
  int process = 0;
  int thread = 0;  ///< Tells the members of one process apart.
};

/// One end of a mesh over MPI. Meshes that are in use at one time differ in `lane`, from 0 to 3.
/// The world must outlive it.
std::unique_ptr<Mesh> MakeMpiMesh(const FailureMonitor& monitor, Roster roster, MpiWorld& world,
                                  std::vector<MpiRank> hosts, int lane);

}  // namespace singa::comm
