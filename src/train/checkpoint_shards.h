#pragma once

// What the workers hold in pieces, each writes itself, into a shard beside the checkpoint's file.
// That file then has only an index: the shards' digests, and how their pieces make up its tensors.

#include <string>

#include "train/weights.h"

namespace singa {

bool IsShardName(const std::string& name);

/// Has the first worker make `folder` anew, and returns whether all the workers can see it.
bool MakeSharedFolder(comm::Collective& group, const io::Path& folder);

/// Writes this worker's shard of the file at `path`, and returns the index once all have theirs.
/// The tensors must be float32 pieces.
std::string WriteShard(comm::Collective& group, const NamedTensors& tensors, const io::Path& path);

/// Removes that worker's shard of the file at `path`, if there is one.
void RemoveShard(int worker, const io::Path& path);

/// Replaces the tensors of `file` that the index has by that.
void LeaveToShards(const std::string& index, io::TensorFile& file);

/// The reverse, for a file that was read from `path`. It leaves one without an index alone. Throws
/// InputError if a shard is missing, damaged or of another checkpoint.
void JoinShards(io::TensorFile& file, const io::Path& path);

}  // namespace singa
