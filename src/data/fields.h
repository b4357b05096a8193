#pragma once

// The named parts of samples, between their description in a job and that of a data set.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "singa/core/tensor.h"
#include "singa/data/field.h"

namespace singa {
class FieldProto;
class StoreProto;
}  // namespace singa

namespace singa::data {

/// What follows a field's name in the name of its lengths.
inline constexpr std::string_view kLengthSuffix = ".length";

inline DType DTypeOf(const FieldSpec& field) {
  return field.integer ? DType::kInt64 : DType::kFloat32;
}
/// Of one sample, with its padding.
inline size_t BytesOf(const FieldSpec& field) {
  return field.shape.elements() * SizeOf(DTypeOf(field));
}
/// The same without it. `length` does not count unless the field varies.
inline size_t BytesOf(const FieldSpec& field, int64_t length) {
  return field.varies ? BytesOf(field) / field.shape[0] * length : BytesOf(field);
}

template <typename Value>
std::span<Value> As(std::span<std::byte> bytes) {
  return {reinterpret_cast<Value*>(bytes.data()), bytes.size() / sizeof(Value)};
}

/// Returns the field that a layer's source names after its colon, or nothing for another output.
std::string FieldNamedBy(std::string_view output);

FieldSpec SpecOf(const FieldProto& field);
/// Returns the shape that a layer sees of values that are stored in this one. Reals always get an
/// axis of features.
Shape WithFeatures(FieldSpec stored);

/// Throws InputError, starting with `source`, for a name or shape that a field cannot have.
void RequireFieldSpecs(std::span<const FieldSpec> fields, const std::string& source);

/// Completes those of `store`'s fields that `fit` has too.
void TakeFields(const StoreProto& fit, StoreProto& store);

/// Writes the data's fields into `store`. Throws FieldError within the layer if that names another,
/// or gives one another shape.
void FitFields(std::span<const FieldSpec> fields, const std::string& source, StoreProto& store);

}  // namespace singa::data
