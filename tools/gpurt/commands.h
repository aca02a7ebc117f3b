// SPDX-License-Identifier: MIT
// The gpurt command. main.cpp turns the command line into Options and calls one subcommand, which
// returns its exit status or throws an error whose message is ready for the user. The command
// keeps no state: all that it shows and changes lives in the arbiter.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uapi/gpurt.h"

namespace gpurt::command {

struct Options {
  std::string name;  // of a vGPU
  std::optional<std::string> device;
  std::optional<std::string> policy;
  std::optional<std::string> vgpus;
  std::optional<std::string> submit;
  gpurt_values values{};  // settings or parameters
  std::vector<std::string> command;
  bool json = false;
  bool verify = false;
  int verify_s = 30;
};

// show.cpp
int devices(const Options& options);
int list(const Options& options);

// administer.cpp
int create(const Options& options);
int set(const Options& options);
int remove(const Options& options);
int policy(const Options& options);

// run.cpp. It returns only if the command cannot be run.
int run(const Options& options);

// doctor.cpp
int doctor(const Options& options);

}  // namespace gpurt::command
