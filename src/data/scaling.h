#pragma once

// The fields of an input that say which values its net takes.

namespace singa {
class LayerProto;
class StoreProto;
}  // namespace singa

namespace singa::data {

/// Whether an input of that type has a mean and a std.
bool HasScaling(const LayerProto& input);

/// Whether they write the same values for the mean and the std.
bool HaveSameScaling(const StoreProto& a, const StoreProto& b);

/// Gives `store` the mean, the std and the pixel format of `fit`, as far as it has none.
void TakeScaling(const StoreProto& fit, StoreProto& store);

}  // namespace singa::data
