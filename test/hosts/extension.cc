// A layer that reads its settings from a compiled extension block, as in SINGA 0.3.

#include "head.pb.h"
#include "host.h"

namespace {

/// Keeps the first `width` values of each sample.
class Head final : public singa::Layer {
 public:
  void Setup(const singa::LayerProto& proto, Sources /*srclayers*/) override {
    DeclareOutput({input_shape()[0], proto.GetExtension(head_conf).width()});
  }

  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(Slice(input(), 1, 0, shape()[1]), {output()});
  }
};
SINGA_REGISTER(Head);

}  // namespace

int main() {
  return host::Run([] {
    const singa::Job job = host::JobWith("user_type: 'Head' [head_conf] { width: 5 }");
    host::Expect(singa::CheckJob(job, {.name = "cpu"}).layers.at(1).outputs.at(0)[1] == 5,
                 "the block sets the width");
    host::ExpectToLearn(job);
    std::cout << "trained\n";
  });
}
