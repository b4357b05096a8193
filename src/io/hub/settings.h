#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "io/file.h"
#include "io/hub/curl_module.h"

namespace singa::io {

/// Where the hub and its cache are. The token is not kept here; see HubToken.
struct HubSettings {
  std::string endpoint;  ///< Without a slash at its end.
  Path cache;            ///< Absolute.
  bool offline = false;
  HttpOptions http;
  /// Passes the time before a retry.
  std::function<void(std::chrono::milliseconds)> wait;

  /// Reads the variables that docs/hub.md lists. Throws InputError for one that makes no sense.
  static HubSettings FromEnvironment();
};

/// From HF_TOKEN, or else from the file that `hf auth login` writes. "" if there is none.
std::string HubToken();

}  // namespace singa::io
