#pragma once

// What the ops on sequences [batch, positions, features] share. Their marks of padding are a length
// for each sample, or a value for each position that is 0 where it is padding.

#include "ops/onnx/writer.h"

namespace singa::ops {

inline bool AreLengths(const Shape& marks) { return marks.Sample().elements() == 1; }

/// Throws InputError unless `marks` can say what is padding in `sequences`.
inline void RequirePadding(const Shape& sequences, const Shape& marks, std::string_view what) {
  const int64_t batch = sequences[0];
  Require(marks.rank() > 0 && marks[0] == batch &&
              (marks.elements() == batch || marks.elements() == batch * sequences[1]),
          "{} says what is padding in {}, so it needs a length for each sample or a value for each "
          "position, and is {}",
          what, sequences, marks);
}

/// Returns bool [batch, positions], which says which are not padding by the marks in that input.
inline std::string ExportRealPositions(onnx::Writer& out, size_t input, int64_t positions) {
  const std::string marks = out.Add("Flatten", {out.Input(input)});
  if (AreLengths(out.InputShape(input)))
    return out.Add("Less", {out.Positions({positions}), marks});
  return out.Add("Not", {out.Add("Equal", {marks, out.Real(0)})});
}

}  // namespace singa::ops
