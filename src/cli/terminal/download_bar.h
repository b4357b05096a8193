#pragma once

namespace singa::cli {

/// From now on, shows downloads on stderr: a line for each file, and on a terminal a bar under it.
void ShowDownloads();

}  // namespace singa::cli
