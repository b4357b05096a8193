#include "weights/run_files.h"

#include <algorithm>

#include "io/folder.h"

namespace singa {

std::vector<io::Path> ReplacedRunsIn(const io::Path& folder) {
  std::error_code ignored;
  std::vector<io::Path> runs = io::EntriesOf(folder, ignored);
  std::erase_if(runs, [](const io::Path& entry) {
    const std::string name = entry.filename();
    return !name.starts_with(kReplacedStem) || name.size() == kReplacedStem.size() ||
           name.find_first_not_of("0123456789", kReplacedStem.size()) != std::string::npos ||
           !io::IsFolder(entry);
  });
  std::ranges::sort(runs, {},
                    [](const io::Path& run) { return std::pair(run.native().size(), run); });
  return runs;
}

}  // namespace singa
