#include "data/text/jinja/budget.h"

#include "core/check.h"
#include "core/text.h"

namespace singa::data::jinja {

Budget::Budget(size_t input_bytes)
    : most_steps_(10'000'000 + 64 * input_bytes),
      most_bytes_((size_t{128} << 20) + 64 * input_bytes),
      most_output_((size_t{16} << 20) + 16 * input_bytes) {}

void Budget::RequireOutput(size_t bytes) const {
  if (bytes > most_output_) Fail("the template writes more than {}", FormatBytes(most_output_));
}

void Budget::RefuseSteps() const { Fail("the template takes more than {} steps", most_steps_); }

void Budget::RefuseDepth() { Fail("the template is nested more than {} deep", kMaxDepth); }

void* Budget::do_allocate(size_t bytes, size_t alignment) {
  if (bytes > most_bytes_ - bytes_)
    Fail("the template needs more than {} of memory", FormatBytes(most_bytes_));
  bytes_ += bytes;
  return arena_.allocate(bytes, alignment);
}

}  // namespace singa::data::jinja
