#include <singa/singa.h>

#include <iostream>

int main() try {
  bool passed = true;
  for (const char* layer : {"user_type: 'Swish' user_conf { beta: 1.5 }", "user_type: 'Softsign'",
                            "user_type: 'FocalLoss'"}) {
    const singa::GradientReport report =
        singa::CheckLayerGradients(layer, {{.shape = {4, 3}, .labels = {0, 2, 1, 1}}});
    std::cout << layer << ": " << report.ToString() << '\n';
    passed = passed && report.passed();
  }
  return passed ? 0 : 1;
} catch (const singa::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
