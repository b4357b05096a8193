#include "net/buckets.h"

#include <ranges>

#include "net/param_store.h"

namespace singa {

std::vector<Bucket> CutBuckets(std::span<const Param* const> params, int64_t elements) {
  int64_t offset = 0;
  for (const Param* param : params) offset += ParamStore::Padded(param->shape().elements());
  std::vector<Bucket> buckets;
  for (const Param* param : std::views::reverse(params)) {
    offset -= ParamStore::Padded(param->shape().elements());
    if (buckets.empty() || buckets.back().end - buckets.back().begin >= elements)
      buckets.push_back({.end = offset + param->shape().elements()});
    buckets.back().begin = offset;
    buckets.back().params.push_back(param);
  }
  return buckets;
}

}  // namespace singa
