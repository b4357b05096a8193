#pragma once

#include "io/hub/curl_module.h"

namespace singa::io {

/// Opens libsinga_curl.so, beside libsinga or where SINGA_CURL_MODULE says, and leaves it open.
/// Throws InputError if it cannot.
const CurlModule& LoadCurlModule();

}  // namespace singa::io
