#include "data/fields.h"

#include <algorithm>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "singa/job.pb.h"

namespace singa::data {

std::string FieldNamedBy(std::string_view output) {
  if (output == "labels" || output.find_first_not_of("0123456789") == std::string_view::npos)
    return {};
  if (output.ends_with(kLengthSuffix)) output.remove_suffix(kLengthSuffix.size());
  return std::string(output);
}

FieldSpec SpecOf(const FieldProto& field) {
  FieldSpec spec{.name = field.name(), .integer = field.integer(), .varies = field.varies()};
  for (const int32_t size : field.shape()) spec.shape.push_back(size);
  return spec;
}

Shape WithFeatures(FieldSpec stored) {
  if (!stored.integer && stored.shape.rank() == (stored.varies ? 1 : 0)) stored.shape.push_back(1);
  return stored.shape;
}

void RequireFieldSpecs(std::span<const FieldSpec> fields, const std::string& source) {
  std::set<std::string> names;
  for (const FieldSpec& field : fields) {
    Require(!field.name.empty() && FieldNamedBy(field.name) == field.name,
            "{}: a field cannot be named \"{}\"; its name is neither a number nor \"labels\", and "
            "does not end in \"{}\"",
            source, field.name, kLengthSuffix);
    Require(names.insert(field.name).second, "{}: two fields are named \"{}\"", source, field.name);
    Require(field.shape.elements() > 0 && (!field.varies || field.shape.rank() > 0),
            "{}: the field \"{}\" cannot have the shape {}", source, field.name, field.shape);
  }
}

void TakeFields(const StoreProto& fit, StoreProto& store) {
  if (store.field().empty()) *store.mutable_field() = fit.field();
  for (FieldProto& field : *store.mutable_field()) {
    const auto known = std::ranges::find(fit.field(), field.name(), &FieldProto::name);
    if (known == fit.field().end()) continue;
    FieldProto merged = *known;
    if (!field.shape().empty()) merged.clear_shape();
    merged.MergeFrom(field);
    field = std::move(merged);
  }
}

void FitFields(std::span<const FieldSpec> fields, const std::string& source, StoreProto& store) {
  std::vector<std::string> names;
  for (const FieldSpec& field : fields) names.push_back(field.name);
  for (const FieldProto& written : store.field()) {
    const auto found = std::ranges::find(fields, written.name(), &FieldSpec::name);
    RequireField(found != fields.end(), "store_conf", "{} has no field \"{}\"; {}", source,
                 written.name(),
                 names.empty() ? "only JSON, .npz files and data sources have fields"
                               : Suggest(written.name(), names));
    FieldSpec wanted = SpecOf(written);
    if (wanted.shape.rank() == 0) continue;
    if (found->varies) wanted.shape[0] = found->shape[0];
    wanted.integer = found->integer;
    wanted.varies = found->varies;
    RequireField(WithFeatures(wanted) == WithFeatures(*found), "store_conf",
                 "the field \"{}\" is {} in {}, but the net takes {}", found->name, found->shape,
                 source, SpecOf(written).shape);
  }
  for (const FieldSpec& field : fields) {
    const auto listed = std::ranges::find(*store.mutable_field(), field.name, &FieldProto::name);
    FieldProto& fit = listed != store.mutable_field()->end() ? *listed : *store.add_field();
    fit.set_name(field.name);
    fit.clear_shape();
    for (const int64_t size : field.shape) fit.add_shape(static_cast<int32_t>(size));
    fit.set_integer(field.integer);
    fit.set_varies(field.varies);
  }
}

}  // namespace singa::data
