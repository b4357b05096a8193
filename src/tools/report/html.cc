#include "tools/report/html.h"

#include <cmath>

#include "core/printable.h"

namespace singa::report {

std::string Html::Safe(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string escaped;
  for (const char letter : Printable(text)) {
    if (kSpecial.find(letter) == std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
  return escaped;
}

std::string Abbreviated(double amount) {
  const char* unit = "";
  for (const char* larger : {" k", " M", " G", " T"}) {
    if (std::fabs(amount) < 999.5) break;
    amount /= 1000;
    unit = larger;
  }
  return fmt::format("{:.3g}{}", amount, unit);
}

}  // namespace singa::report
