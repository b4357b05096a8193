// A host that logs with glog, which aborts if it is initialised twice.

#define GLOG_USE_GLOG_EXPORT  // For glog 0.7.
#include <glog/logging.h>

#include "host.h"

int main(int /*argc*/, char** argv) {
  return host::Run([&] {
    const singa::Job job = host::JobWith("type: kTanh");
    host::ExpectToLearn(job);
    FLAGS_logtostderr = true;
    google::InitGoogleLogging(argv[0]);
    singa::SetLogging(singa::LogTo::kGlog);
    host::ExpectToLearn(job);
    CHECK_EQ(job.notices().size(), 0U);
    LOG(INFO) << "trained twice";
  });
}
