// Compares every operator's examples with the reference, as `gradine check` does.
#include <gradine/check.h>

#include <iostream>

int main() {
  int passed = 0;
  int failed = 0;
  for (const std::string& example : gradine::check::examples()) {
    for (const gradine::check::Report& report : gradine::check::compare_all(example)) {
      if (!report) std::cout << report.problem << ": " << report.failure << '\n';
      ++(report ? passed : failed);
    }
  }
  std::cout << passed << " checks passed and " << failed << " failed\n";
  return passed > 0 && failed == 0 ? 0 : 1;
}
