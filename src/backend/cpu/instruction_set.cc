#include "backend/cpu/instruction_set.h"

#include <dnnl.h>

namespace singa::cpu {

InstructionSet BestInstructionSet() {
#ifdef __x86_64__
  // The value of each of oneDNN's sets has the bits of those that it includes.
  const auto has = [](unsigned wanted) {
    return (dnnl_get_effective_cpu_isa() & wanted) == wanted;
  };
  if (has(dnnl_cpu_isa_avx512_core)) return InstructionSet::kAvx512;
  if (has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma")) return InstructionSet::kAvx2;
#endif
  return InstructionSet::kBaseline;
}

}  // namespace singa::cpu
