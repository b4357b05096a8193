#include "backend/cpu/instruction_set.h"

#include <dnnl.h>

namespace singa::cpu {
namespace {

/// The value of each of oneDNN's sets has the bits of those that it includes.
bool Has(unsigned wanted) {
  static const unsigned best = dnnl_get_effective_cpu_isa();
  return (best & wanted) == wanted;
}

}  // namespace

InstructionSet BestInstructionSet() {
#ifdef __x86_64__
  if (Has(dnnl_cpu_isa_avx512_core)) return InstructionSet::kAvx512;
  if (Has(dnnl_cpu_isa_avx2) && __builtin_cpu_supports("fma")) return InstructionSet::kAvx2;
#endif
  return InstructionSet::kBaseline;
}

bool HasVnni(InstructionSet set) {
  return Has(set == InstructionSet::kAvx512 ? dnnl_cpu_isa_avx512_core_vnni
                                            : dnnl_cpu_isa_avx2_vnni);
}

bool HasFastBFloat16() {
#ifdef __x86_64__
  return Has(dnnl_cpu_isa_avx512_core_bf16) && __builtin_cpu_is("amd");
#else
  return false;
#endif
}

}  // namespace singa::cpu
