#pragma once

namespace singa::cli {

/// From now on, a long check of pictures says on stderr how far it is.
void ShowDataChecks();

}  // namespace singa::cli
