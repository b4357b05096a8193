#pragma once

#include <string>

#include "io/hub/client.h"

namespace singa::io {

/// One file of one commit, and the blob that it is to become.
struct BlobSource {
  std::string repository;
  std::string commit;
  std::string file;
  RemoteFile remote;
  Path blob;
};

/// Downloads a blob, which gets its name only once its size and digest are right. A download that
/// is cut off leaves BLOB.incomplete, from which the next goes on. The caller holds the lock.
void DownloadBlob(const HubSettings& settings, HubClient& client, const BlobSource& source);

/// Whether the blob is there, with the right size.
bool HasBlob(const BlobSource& source);

}  // namespace singa::io
