// Plug-ins with one fault each, which a definition chooses.

#include "singa/singa.h"

#ifdef OLD_VERSION
#undef SINGA_VERSION_MAJOR
#define SINGA_VERSION_MAJOR 0
#endif

namespace {

/// y = x, with a gradient that is twice too large.
class Doubter final : public singa::Layer {
 public:
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(input(), {output()});
  }
  void ComputeGradient(Sources /*srclayers*/) override { Store(2 * output_grad(), input_grad()); }
};
SINGA_REGISTER(Doubter);

#ifdef TAKEN_NAME
SINGA_REGISTER_AS(Doubter, "Swish");
#endif

#ifdef CALLS_REGISTER
const bool registered = (singa::Register<Doubter>("Swish"), true);
#endif

}  // namespace
