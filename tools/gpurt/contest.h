// SPDX-License-Identifier: MIT
// Programs that compete for a device, and are judged by their own throughput.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "child.h"

namespace gpurt::command {

// Fails if the program has ended.
std::string next_line(Child& load);

// Each says that it is ready, and is told when to start.
void start_together(std::list<Child>& loads);

// Returns the largest miss, in percentage points.
double print_outcome(const std::vector<int>& shares, const std::vector<double>& rates,
                     double rate_alone, const char* rate_heading);

// Prints the verdict on that miss, and returns whether the shares held.
bool judge_shares(double miss, double tolerance);

}  // namespace gpurt::command
