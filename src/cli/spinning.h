#pragma once

namespace singa::cli {

/// An idle OpenMP thread spins for milliseconds before it sleeps, which makes two jobs that share
/// their cores many times slower than taking turns would. The runtime reads the limit from the
/// environment before main starts, so this sets it and starts the program again.
///
/// It returns instead if the user has chosen how threads wait, or if that would not be safe.
void RestartWithShortSpins(char** argv);

}  // namespace singa::cli
