#include "backend/cpu/team.h"

namespace singa::cpu {
namespace {

bool HasWideVectors() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

}  // namespace

Team::Team(int threads, bool wide_vectors)
    : threads_(std::min(threads > 0 ? threads : omp_get_max_threads(), omp_get_thread_limit())),
      wide_(wide_vectors && HasWideVectors()) {}

}  // namespace singa::cpu
