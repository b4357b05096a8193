#include "net/layer_passes.h"
#include "singa/train/worker.h"

namespace singa {

void BPWorker::TrainOneBatch(int64_t step, Performance& performance) {
  TrainStep(
      step, performance, [this, step](NeuralNet& net) { Forward(step, net, true); },
      [this, step](NeuralNet& net, bool last) { Backward(step, net, last); });
}

void BPWorker::TestOneBatch(int64_t step, NeuralNet& net, Performance& performance) {
  Forward(step, net, false);
  performance.Update(net);
}

void BPWorker::Forward(int64_t step, NeuralNet& net, bool training) {
  for (Layer* layer : net.layers()) {
    for (Param* param : layer->GetParams()) Collect(*param, step);
    ForwardLayer(*layer, training);
  }
}

void BPWorker::Backward(int64_t step, NeuralNet& net, bool last) {
  for (size_t i = net.layers().size(); i-- > 0;) {
    for (Param* finished : BackwardLayer(*net.layers()[i])) {
      if (last) Update(*finished, step);
    }
  }
}

void CDWorker::TrainOneBatch(int64_t step, Performance& performance) {
  TrainStep(
      step, performance, [this, step](NeuralNet& net) { Forward(step, net, false); },
      [this, step](NeuralNet& net, bool last) { Backward(step, net, last); });
}

}  // namespace singa
