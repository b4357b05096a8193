#pragma once

// A model keeps the hashes of a few passages that it was trained on. They show whether the end of
// a text, which is held out for validation, has been trained on under any name or at any place.

#include <cstdint>
#include <span>

namespace singa {
class ValidationSplitProto;
}

namespace singa::data {

/// Adds passages of `trained` that `held_out` does not have to the witnesses of `split`.
void AddWitnesses(std::span<const int32_t> trained, std::span<const int32_t> held_out,
                  ValidationSplitProto& split);

/// Returns whether those witnesses show that over a tenth of `held_out` has been trained on.
bool IsWitnessed(std::span<const int32_t> held_out, const ValidationSplitProto& split);

}  // namespace singa::data
