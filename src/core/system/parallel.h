#pragma once

#include <cstdint>
#include <functional>

namespace singa {

/// Calls work(0) to work(count - 1) on so many threads, the caller's included. Of the calls that
/// throw, the first by its number counts. Each call starts its threads anew, so it pays only
/// for costly work, such as decoding a batch of images.
void ParallelFor(int64_t count, int threads, const std::function<void(int64_t)>& work);

}  // namespace singa
