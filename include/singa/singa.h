#pragma once

// All of libsinga's API. Each of these headers states its contract, and can be included alone.
//
// Source code that uses it works with every later version, in which structs may gain fields at
// their end, enums values, and classes members and overloads. So do not unpack a struct by a
// structured binding. What is marked "Internal" is no part of the API, nor is the namespace
// singa::internal.

#include "singa/comm/blob.h"
#include "singa/comm/msg.h"
#include "singa/comm/socket.h"
#include "singa/core/allocation_mode.h"
#include "singa/core/error.h"
#include "singa/core/logging.h"
#include "singa/core/version.h"
#include "singa/core/worker_thread.h"
#include "singa/data/data_source.h"
#include "singa/data/field.h"
#include "singa/data/observer.h"
#include "singa/data/table_options.h"
#include "singa/io/hub.h"
#include "singa/job/driver.h"
#include "singa/job/inspect.h"
#include "singa/job/model.h"
#include "singa/job/net_builder.h"
#include "singa/net/graph.h"
#include "singa/net/initializer.h"
#include "singa/net/loss_layer.h"
#include "singa/net/registry.h"
#include "singa/ops/ops.h"
#include "singa/tools/export.h"
#include "singa/tools/gradient_check.h"
#include "singa/tools/init.h"
#include "singa/tools/onnx.h"
#include "singa/tools/progress.h"
#include "singa/tools/run_report.h"
#include "singa/tools/tokenize.h"
#include "singa/tools/type_list.h"
#include "singa/train/server.h"
#include "singa/train/update_rule.h"
#include "singa/train/worker.h"
