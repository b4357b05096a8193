#pragma once

#include <cstdint>

#include "backend/cpu/instruction_set.h"

namespace singa::cpu {

/// DrawBlocks may write so many more blocks than it is asked for.
inline constexpr int64_t kSpareBlocks = 15;

/// Writes the four words of each of so many blocks of Philox, from the block `first` on.
void DrawBlocks(InstructionSet set, uint64_t key, uint64_t step, int64_t first, int64_t count,
                uint32_t* words);

}  // namespace singa::cpu
