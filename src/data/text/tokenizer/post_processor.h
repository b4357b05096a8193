#pragma once

#include <cstdint>
#include <vector>

#include "data/text/tokenizer/component.h"

namespace singa::data::tokenization {

/// What the "post_processor" of a tokenizer.json puts around the ids of one text.
struct PostProcessor {
  /// Its ids must be below `size`.
  PostProcessor(const Component& post_processor, int64_t size);

  std::vector<int32_t> prefix, suffix;
};

}  // namespace singa::data::tokenization
