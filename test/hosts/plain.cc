// A host that needs nothing but singa, and has a layer of its own.
//   plain              trains with that layer, and lists every type
//   plain plugin FILE  loads a plug-in
//   plain devices      looks for GPUs, which opens the CUDA module

#include "host.h"

namespace {

class Twice final : public singa::Layer {
 public:
  void ComputeFeature(bool /*training*/, Sources /*srclayers*/) override {
    Store(input() + input(), {output()});
  }
};
SINGA_REGISTER(Twice);

}  // namespace

int main(int argc, char** argv) {
  return host::Run([&] {
    const std::string command = argc > 1 ? argv[1] : "";
    if (command == "plugin" && argc == 3) {
      singa::LoadPlugin(argv[2]);
    } else if (command == "devices") {
      singa::SurveyGpus();
    } else {
      host::ExpectToLearn(host::JobWith("user_type: 'Twice'"));
    }
    for (const singa::TypeInfo& type : singa::ListTypes())
      std::cout << type.kind << ' ' << type.name << '\n';
  });
}
