// libFuzzer's entry points. SINGA_FUZZ_TARGET names the target, whose seeds are added to the folder
// SINGA_FUZZ_CORPUS. Without a target, this lists them. Give libFuzzer absolute paths.

#include <fmt/core.h>

#include <cstdlib>

#include "fuzz/targets.h"

namespace singa::test {
namespace {

const FuzzTarget& Chosen() {
  static const FuzzTarget* const chosen = [] {
    const char* const name = std::getenv("SINGA_FUZZ_TARGET");
    for (const FuzzTarget& target : FuzzTargets()) {
      if (name != nullptr && std::string_view(name) == target.name) return &target;
    }
    for (const FuzzTarget& target : FuzzTargets()) fmt::print("{}\n", target.name);
    std::exit(name == nullptr ? 0 : 2);
  }();
  return *chosen;
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer fixes the signature.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  static const ScratchFolder folder;
  setenv("HF_HUB_OFFLINE", "1", 1);  // A mutated job may name a model on the hub.
  const Strings seeds = Chosen().seeds();
  if (const char* const corpus = std::getenv("SINGA_FUZZ_CORPUS")) {
    for (size_t i = 0; i < seeds.size(); ++i)
      WriteFile(fmt::format("{}/seed{}", corpus, i), seeds[i]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Chosen().Accepts({data, size});
  return 0;
}

}  // namespace singa::test
