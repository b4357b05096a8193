#include "singa/train/worker.h"

namespace singa {

void BPWorker::TrainOneBatch(int64_t step, Performance& performance) {
  NeuralNet& net = train_net();
  const int64_t batches = net.options().micro_batches;
  for (int64_t batch = 0; batch < batches; ++batch) {
    net.LoadBatch({.step = step, .first_sample = position().samples, .micro_batch = batch});
    Forward(step, net, true);
    performance.Update(net);
    RequireFiniteLoss(step, performance);
    Backward(step, net, batch + 1 == batches);
  }
  FinishStep(step);
}

void BPWorker::TestOneBatch(int64_t step, NeuralNet& net, Performance& performance) {
  Forward(step, net, false);
  performance.Update(net);
}

void BPWorker::Forward(int64_t step, NeuralNet& net, bool training) {
  for (Layer* layer : net.layers()) {
    for (Param* param : layer->GetParams()) Collect(*param, step);
    NeuralNet::ForwardLayer(*layer, training);
  }
}

void BPWorker::Backward(int64_t step, NeuralNet& net, bool last) {
  for (size_t i = net.layers().size(); i-- > 0;) {
    for (Param* finished : NeuralNet::BackwardLayer(*net.layers()[i])) {
      if (last) Update(*finished, step);
    }
  }
}

}  // namespace singa
