// SPDX-License-Identifier: MIT
#include "drivers/cpu/module.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/unique_fd.h"
#include "drivers/cpu/pool.h"
#include "ptx/fatbin.h"

namespace gpurt::cpu {
namespace {

// Parsing takes long enough to stall other threads' streams, so it is done without the lock.
template <typename Parse>
auto parse_unlocked(const Parse& parse) try {
  const Unlocked unlocked;
  return parse();
} catch (const ptx::Error& error) {
  const CUresult code = error.kind() == ptx::Error::Kind::kBadPtx  ? CUDA_ERROR_INVALID_PTX
                        : error.kind() == ptx::Error::Kind::kNoPtx ? CUDA_ERROR_NO_BINARY_FOR_GPU
                                                                   : CUDA_ERROR_INVALID_IMAGE;
  fail(code, "%s", error.what());
}

void load_module(CUmodule* handle, const std::vector<std::string>& units) {
  require(handle != nullptr);
  const auto image = std::make_shared<Image>(units);
  *handle = handle_of(make_module(image, current_context()).get());
}

}  // namespace

std::vector<std::string> ptx_of(const void* image) {
  require(image != nullptr);
  return parse_unlocked([&] { return ptx::extract_ptx(image); });
}

std::vector<std::string> ptx_of_file(const char* path) {
  const UniqueFd file(open(&deref(path), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  require(fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode), CUDA_ERROR_FILE_NOT_FOUND);
  const auto size = static_cast<size_t>(status.st_size);
  require(size > 0, CUDA_ERROR_INVALID_IMAGE);
  const Pages pages(size, PROT_NONE);
  const void* bytes =
      mmap(pointer_to(pages.address()), size, PROT_READ, MAP_FIXED | MAP_PRIVATE, file.get(), 0);
  require(bytes != MAP_FAILED, CUDA_ERROR_OPERATING_SYSTEM);
  return parse_unlocked([&] {
    return ptx::extract_ptx_from_bytes({static_cast<const char*>(bytes), size});
  });
}

Image::Image(std::span<const std::string> units) {
  const auto allocate = [this](size_t size, size_t alignment) {
    bytes = std::max<size_t>(size, 1);
    pages = Pages(checked_sum(bytes, alignment), PROT_READ | PROT_WRITE);
    address = round_up(pages.address(), alignment);
    return pointer_to(address);
  };
  program = parse_unlocked([&] { return std::make_unique<exec::Program>(units, allocate); });
}

Image::~Image() {
  if (region) address_space::remove(*region);
}

bool Image::has_managed_variables() const {
  return std::ranges::any_of(program->variables(), &exec::Variable::managed);
}

void Image::place_on(Device& device) {
  if (region || bytes == 0) return;
  const auto kind = has_managed_variables() ? Region::Kind::kManaged : Region::Kind::kInternal;
  const auto placed = std::make_shared<Region>(kind, device, address, bytes);
  placed->charge = charge_for(device, bytes);
  placed->pages = std::move(pages);
  address_space::insert(placed);
  region = placed;
}

void Module::on_withdrawn() {
  for (const auto& function : functions) withdraw(function.get());
  functions.clear();
  image.reset();
}

std::shared_ptr<Module> make_module(const std::shared_ptr<Image>& image, Context& context) {
  image->place_on(context.device);
  auto module = std::make_shared<Module>();
  module->image = image;
  for (const exec::Kernel& kernel : image->program->kernels()) {
    const auto& function = module->functions.emplace_back(std::make_shared<Function>());
    function->image = image;
    function->code = &kernel;
    function->module = module.get();
    function->context = &context;
    publish(function);
  }
  publish(module, &context);
  return module;
}

size_t kernel_index(const Image& image, const char* name) {
  const exec::Kernel* kernel = image.program->find_kernel(&deref(name));
  require(kernel != nullptr, CUDA_ERROR_NOT_FOUND);
  return kernel - image.program->kernels().data();
}

const exec::Variable& get_variable(const Image& image, const char* name, CUdeviceptr* address,
                                   size_t* bytes) {
  require(address || bytes);
  const exec::Variable* variable = image.program->find_variable(&deref(name));
  require(variable != nullptr, CUDA_ERROR_NOT_FOUND);
  set_optional(address, address_of(variable->address));
  set_optional(bytes, variable->size);
  return *variable;
}

void api::cuModuleLoad(CUmodule* handle, const char* path) {
  current_context();
  load_module(handle, ptx_of_file(path));
}

void api::cuModuleLoadData(CUmodule* handle, const void* image) {
  current_context();
  load_module(handle, ptx_of(image));
}

void api::cuModuleLoadFatBinary(CUmodule* handle, const void* image) {
  api::cuModuleLoadData(handle, image);
}

// The options tune a compiler that the CPU device does not have. Its logs are left empty.
void api::cuModuleLoadDataEx(CUmodule* handle, const void* image, unsigned count,
                             CUjit_option* options, void** values) {
  require(count == 0 || (options && values));
  const auto value_of = [&](CUjit_option option) -> void** {
    const CUjit_option* found = std::find(options, options + count, option);
    return found == options + count ? nullptr : values + (found - options);
  };
  for (const auto& [log, size] :
       {std::pair(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES),
        std::pair(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)}) {
    if (!value_of(log) || !value_of(size) || !*value_of(size)) continue;
    set_optional(static_cast<char*>(*value_of(log)), '\0');
    *value_of(size) = nullptr;
  }
  api::cuModuleLoadData(handle, image);
}

void api::cuModuleUnload(CUmodule handle) {
  const auto module = lookup<Module>(handle);
  require(!module->of_library, CUDA_ERROR_NOT_PERMITTED);
  withdraw(module.get());
}

void api::cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  deref(mode) = CU_MODULE_EAGER_LOADING;
}

void api::cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  const auto module = lookup<Module>(handle);
  deref(function) = handle_of(module->functions[kernel_index(*module->image, name)].get());
}

void api::cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* bytes, CUmodule handle,
                               const char* name) {
  get_variable(*lookup<Module>(handle)->image, name, address, bytes);
}

#if CUDA_VERSION >= 12040
void api::cuModuleGetFunctionCount(unsigned* count, CUmodule handle) {
  deref(count) = lookup<Module>(handle)->functions.size();
}

void api::cuModuleEnumerateFunctions(CUfunction* functions, unsigned count, CUmodule handle) {
  const auto module = lookup<Module>(handle);
  for (size_t i = 0; i < count && i < module->functions.size(); ++i) {
    (&deref(functions))[i] = handle_of(module->functions[i].get());
  }
}
#endif

}  // namespace gpurt::cpu
