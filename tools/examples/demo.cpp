// SPDX-License-Identifier: MIT
// What `make demo` runs: three programs on vGPUs with shares of 50, 30 and 20.
#include <cstdlib>

#include "gpurt/text.h"
#include "gpurt/trial.h"

int main() try {
  gpurt::command::run_trial({50, 30, 20}, std::nullopt);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  gpurt::command::say(error.what());
  return EXIT_FAILURE;
}
