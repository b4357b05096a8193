// A host whose macros have common names. A header of singa's that used or changed one would not
// compile here.

#define LOG(level) std::cout << #level ": "
#define CHECK(condition) host::Expect(condition, #condition)
#define VLOG @
#define DLOG @
#define DCHECK @
#define CHECK_EQ @
#define INFO @
#define WARNING @
#define ERROR @
#define FATAL @

#include "host.h"

int main() {
  return host::Run([] {
    CHECK(!singa::Version().empty());
    host::ExpectToLearn(host::JobWith("type: kTanh"));
    LOG(mine) << "trained\n";
  });
}
