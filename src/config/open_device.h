#pragma once

#include <memory>

#include "singa/core/device.h"
#include "singa/job/job.h"

namespace singa {

/// The device for a job, whose fields fill in what `options` leave open. Throws InputError, or
/// FieldError within the job.
std::shared_ptr<Device> OpenDevice(const JobProto& job, DeviceOptions options);

/// A CPU like that one, with a DryRunPool in place of the job's.
std::shared_ptr<Device> OpenDryRunDevice(const JobProto& job, DeviceOptions options,
                                         bool for_gpu = false);

}  // namespace singa
