#pragma once

// The steps that make a Job of parsed text, in their order. Each has a file of its own.

#include <string>
#include <vector>

#include "io/file.h"
#include "io/prototxt/prototxt.h"
#include "net/field_rules.h"
#include "net/passes/passes.h"

namespace singa {

inline constexpr uint64_t kMaxJobBytes = uint64_t{16} << 20;

/// Gives a kPretrained its name, before the other layers get theirs.
void NamePretrained(NetProto& net);

/// Applies one "path=value", and notes it in `places`. Throws InputError.
void ApplyOverride(const std::string& assignment, JobProto& job, io::SourceMap& places);

/// Whether `selector` is the name of the layer, with or without a phase of its, as in "data@test".
bool Picks(const std::string& selector, const LayerProto& layer);

/// Replaces a kPretrained by the layers of its model, which may be on the hub, and completes the
/// text inputs from that.
void ExpandPretrained(JobProto& job, const io::Path& job_folder);

/// Rewrites the spellings of SINGA 0.3, which no other code knows.
void Upgrade(JobProto& job);
/// Its first part.
void UpgradeInputs(JobProto& job);
/// Makes the layer an empty block, whose name stands for `source`.
void MakeAlias(LayerProto& layer, std::string source);

/// Writes out the defaults that depend on other layers: whether attention is causal and a text
/// contiguous, and what an evaluation input takes from the training input.
void SettleDefaults(JobProto& job);
/// The part of that which has each input read the fields that its layers name.
void SettleFields(NetProto& net);

/// The fields that have no effect because of others, in ways that the schema cannot say.
std::vector<FieldNotice> FindIdleFields(const JobProto& job);

}  // namespace singa
