#pragma once

#include <cstdint>
#include <vector>

#include "run/training.h"
#include "singa/job/inspect.h"

namespace singa {

/// Of at least one time.
Milliseconds MedianOf(std::vector<Milliseconds> times);

/// Takes `result.steps_timed` more steps with a lone worker, a layer at a time, and fills in what
/// BenchOptions::layers asks for.
void TimeLayers(const Training& training, int64_t first_step, BenchResult& result);

}  // namespace singa
