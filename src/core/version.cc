#include "singa/core/version.h"

#include <fmt/core.h>

#include <string>

namespace singa {

std::string_view Version() {
  static const std::string version =
      fmt::format("{}.{}.{}", SINGA_VERSION_MAJOR, SINGA_VERSION_MINOR, SINGA_VERSION_PATCH);
  return version;
}

}  // namespace singa
