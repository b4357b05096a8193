// The library injects no faults. Both definitions are weak, for test/faults to replace.

#include "comm/faults.h"
#include "train/exchange/param_exchange.h"

namespace singa {

[[gnu::weak]] std::shared_ptr<const comm::Faults> comm::Faults::For(int /*attempt*/) {
  return std::make_shared<Faults>();
}

[[gnu::weak]] std::unique_ptr<ParamExchange> WithFaults(std::unique_ptr<ParamExchange> exchange,
                                                        const comm::Faults& /*faults*/,
                                                        const Address& /*worker*/,
                                                        const UpdateParts& /*updater*/) {
  return exchange;
}

}  // namespace singa
