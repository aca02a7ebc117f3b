// SPDX-License-Identifier: MIT
#include <map>

#include "drivers/cpu/function.h"

namespace gpurt::cpu {
namespace {

struct Library;

struct Kernel : Object {
  using Handle = CUkernel;

  const exec::Kernel& code() const;

  Library* library = nullptr;
  size_t index = 0;
  std::map<int, Settings> settings;  // by device
};

struct Library : Object, std::enable_shared_from_this<Library> {
  using Handle = CUlibrary;

  std::shared_ptr<Module> module_in(Context& context);
  void on_withdrawn() override;

  std::vector<std::string> units;
  // Parsed at once for the kernels' names, and so given to the first context that asks.
  std::shared_ptr<Image> first_image;
  bool first_image_taken = false;
  bool unloaded = false;
  std::vector<std::shared_ptr<Kernel>> kernels;
  std::map<uint64_t, std::shared_ptr<Module>> modules;  // by context id

 private:
  std::shared_ptr<Image> image_for(const Device& device);
};

const exec::Kernel& Kernel::code() const {
  return library->first_image->program->kernels()[index];
}

// Managed variables exist once for all contexts, so their image is shared. That is wrong only for
// other variables beside them, of which each device should have its own.
std::shared_ptr<Image> Library::image_for(const Device& device) {
  if (!first_image_taken || first_image->bytes == 0) return first_image;
  if (!first_image->has_managed_variables()) return std::make_shared<Image>(units);
  for (const exec::Variable& variable : first_image->program->variables()) {
    const bool is_literal =
        variable.name.starts_with('$') || variable.name.starts_with("__unnamed");
    if (variable.managed || is_literal || &first_image->region->device == &device) continue;
    fail(CUDA_ERROR_NOT_SUPPORTED,
         "code with both __managed__ variables and others (%s) runs on one CPU device only",
         variable.name.c_str());
  }
  return first_image;
}

std::shared_ptr<Module> Library::module_in(Context& context) {
  if (const auto found = modules.find(context.id); found != modules.end()) return found->second;
  const auto keep = std::pair(shared_from_this(), context.shared_from_this());
  const std::shared_ptr<Image> image = image_for(context.device);
  // Parsing dropped the lock, so anything may have happened.
  require(!unloaded, CUDA_ERROR_INVALID_HANDLE);
  context.require_usable();
  if (const auto found = modules.find(context.id); found != modules.end()) return found->second;

  std::erase_if(modules, [](const auto& entry) { return !entry.second->image; });
  const auto module = make_module(image, context);
  first_image_taken = true;
  module->of_library = true;
  for (const auto& kernel : kernels) {
    module->functions[kernel->index]->settings = kernel->settings[context.device.ordinal];
  }
  return modules[context.id] = module;
}

void Library::on_withdrawn() {
  unloaded = true;
  for (const auto& kernel : kernels) withdraw(kernel.get());
  for (const auto& [context, module] : modules) withdraw(module.get());
}

void load_library(CUlibrary* handle, std::vector<std::string> units) {
  require(handle != nullptr);
  const auto library = std::make_shared<Library>();
  library->units = std::move(units);
  library->first_image = std::make_shared<Image>(library->units);
  for (size_t index = 0; index < library->first_image->program->kernels().size(); ++index) {
    const auto& kernel = library->kernels.emplace_back(std::make_shared<Kernel>());
    kernel->library = library.get();
    kernel->index = index;
    publish(kernel);
  }
  *handle = publish(library);
}

}  // namespace

std::shared_ptr<Function> function_at(const void* handle, Context& context) {
  if (const auto kernel = find<Kernel>(handle)) {
    return kernel->library->module_in(context)->functions[kernel->index];
  }
  return lookup<Function>(handle);
}

void api::cuLibraryLoadData(CUlibrary* handle, const void* image, CUjit_option* /*jit_options*/,
                            void** /*jit_values*/, unsigned /*jit_count*/,
                            CUlibraryOption* /*options*/, void** /*values*/, unsigned /*count*/) {
  load_library(handle, ptx_of(image));
}

void api::cuLibraryLoadFromFile(CUlibrary* handle, const char* path, CUjit_option* /*jit_options*/,
                                void** /*jit_values*/, unsigned /*jit_count*/,
                                CUlibraryOption* /*options*/, void** /*values*/,
                                unsigned /*count*/) {
  load_library(handle, ptx_of_file(path));
}

void api::cuLibraryUnload(CUlibrary handle) {
  withdraw(lookup<Library>(handle).get());
}

void api::cuLibraryGetKernel(CUkernel* kernel, CUlibrary handle, const char* name) {
  const auto library = lookup<Library>(handle);
  deref(kernel) = handle_of(library->kernels[kernel_index(*library->first_image, name)].get());
}

void api::cuLibraryGetModule(CUmodule* module, CUlibrary handle) {
  deref(module) = handle_of(lookup<Library>(handle)->module_in(current_context()).get());
}

void api::cuLibraryGetGlobal(CUdeviceptr* address, size_t* bytes, CUlibrary handle,
                             const char* name) {
  get_variable(*lookup<Library>(handle)->module_in(current_context())->image, name, address, bytes);
}

void api::cuLibraryGetManaged(CUdeviceptr* address, size_t* bytes, CUlibrary handle,
                              const char* name) {
  Image& image = *lookup<Library>(handle)->first_image;
  require(get_variable(image, name, address, bytes).managed, CUDA_ERROR_NOT_FOUND);
  const auto& contexts = this_thread().contexts;
  image.place_on(contexts.empty() ? device_at(0) : contexts.back()->device);
}

void api::cuKernelGetFunction(CUfunction* function, CUkernel handle) {
  deref(function) = handle_of(function_at(lookup<Kernel>(handle).get(), current_context()).get());
}

void api::cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel handle,
                               CUdevice device) {
  const auto kernel = lookup<Kernel>(handle);
  deref(value) = get_attribute(*kernel->library->first_image, kernel->code(),
                               kernel->settings[device_at(device).ordinal], attribute);
}

void api::cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel handle,
                               CUdevice device) {
  const auto kernel = lookup<Kernel>(handle);
  set_attribute(kernel->code(), kernel->settings[device_at(device).ordinal], attribute, value);
  for (const auto& [context, module] : kernel->library->modules) {
    if (!module->image) continue;
    Function& function = *module->functions[kernel->index];
    if (function.context->device.ordinal != device) continue;
    set_attribute(kernel->code(), function.settings, attribute, value);
  }
}

void api::cuKernelSetCacheConfig(CUkernel handle, CUfunc_cache config, CUdevice device) {
  lookup<Kernel>(handle);
  device_at(device);
  require(config <= CU_FUNC_CACHE_PREFER_EQUAL);
}

#if CUDA_VERSION >= 12040
void api::cuKernelGetName(const char** name, CUkernel handle) {
  deref(name) = lookup<Kernel>(handle)->code().name.c_str();
}

void api::cuKernelGetParamInfo(CUkernel handle, size_t index, size_t* offset, size_t* bytes) {
  get_parameter(lookup<Kernel>(handle)->code(), index, offset, bytes);
}

void api::cuLibraryGetKernelCount(unsigned* count, CUlibrary handle) {
  deref(count) = lookup<Library>(handle)->kernels.size();
}

void api::cuLibraryEnumerateKernels(CUkernel* kernels, unsigned count, CUlibrary handle) {
  require(kernels != nullptr);
  for (const auto& kernel : lookup<Library>(handle)->kernels) {
    if (kernel->index < count) kernels[kernel->index] = handle_of(kernel.get());
  }
}
#endif

#if CUDA_VERSION >= 12050
void api::cuKernelGetLibrary(CUlibrary* library, CUkernel handle) {
  deref(library) = handle_of(lookup<Kernel>(handle)->library);
}
#endif

}  // namespace gpurt::cpu
