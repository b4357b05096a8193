#include "singa/core/version.h"

namespace singa {

std::string_view Version() { return SINGA_VERSION; }

}  // namespace singa
