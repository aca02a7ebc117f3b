// SPDX-License-Identifier: MIT
//
// An Image is loaded PTX with the memory of its variables. A Module is an image in one context,
// and a Library makes a module for each context that uses it. CUDA calls a kernel of a module a
// function, and one of a library a kernel.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "drivers/cpu/address_space.h"
#include "drivers/cpu/context.h"
#include "drivers/cpu/exec/program.h"

namespace gpurt::cpu {

struct Image {
  // Drops the driver's lock while it parses.
  explicit Image(std::span<const std::string> units);
  Image(const Image&) = delete;
  ~Image();

  // Makes its variables device memory, unless they are already.
  void place_on(Device& device);
  bool has_managed_variables() const;

  Pages pages;
  CUdeviceptr address = 0;
  size_t bytes = 0;
  RegionPtr region;
  std::unique_ptr<const exec::Program> program;
};

// What a program may set on a function.
struct Settings {
  int max_dynamic_shared_bytes = -1;  // -1: whatever the default limit leaves
  int shared_carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
};

struct Module;

struct Function : Object {
  using Handle = CUfunction;

  std::shared_ptr<const Image> image;
  const exec::Kernel* code = nullptr;
  const Module* module = nullptr;  // only to name it: a launch may outlive it
  const Context* context = nullptr;
  Settings settings;
};

struct Module : Object {
  using Handle = CUmodule;

  void on_withdrawn() override;

  std::shared_ptr<Image> image;
  std::vector<std::shared_ptr<Function>> functions;  // in the order of the program's kernels
  bool of_library = false;
};

// The function of a CUfunction, or that of a CUkernel in the context.
std::shared_ptr<Function> function_at(const void* handle, Context& context);

// The PTX of an image in memory, or of a file.
std::vector<std::string> ptx_of(const void* image);
std::vector<std::string> ptx_of_file(const char* path);

std::shared_ptr<Module> make_module(const std::shared_ptr<Image>& image, Context& context);
size_t kernel_index(const Image& image, const char* name);
const exec::Variable& get_variable(const Image& image, const char* name, CUdeviceptr* address,
                                   size_t* bytes);

}  // namespace gpurt::cpu
