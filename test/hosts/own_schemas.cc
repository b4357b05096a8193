// A host with schemas named job.proto and onnx.proto. Protobuf aborts a process that has two of
// one name.

#include "host.h"
#include "job.pb.h"
#include "onnx.pb.h"

int main() {
  return host::Run([] {
    office::JobProto job;
    job.set_salary(7);
    const onnx::ModelProto model;

    host::ExpectToLearn(host::JobWith("type: kTanh"));

    // These come from the pool of schemas, which singa shares.
    std::cout << job.GetDescriptor()->file()->name() << ' ' << job.GetDescriptor()->full_name()
              << ' ' << model.GetDescriptor()->file()->name() << ' '
              << model.GetDescriptor()->full_name() << '\n';
    office::JobProto copy;
    host::Expect(copy.ParseFromString(job.SerializeAsString()) && copy.salary() == 7,
                 "the host's message is read back");
  });
}
