#pragma once

#include <memory>

#include "io/formats/store.h"

namespace singa::io {

/// The values of an LMDB folder or file, in the order of their keys. It takes no lock, so nobody
/// may write meanwhile. Throws InputError if it is no LMDB, is cut off or is empty.
std::unique_ptr<Store> OpenLmdb(const Path& path);

}  // namespace singa::io
