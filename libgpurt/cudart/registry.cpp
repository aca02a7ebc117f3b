// SPDX-License-Identifier: MIT
//
// Before main(), nvcc's code registers each translation unit's fat binary, and the host addresses
// that stand for its kernels and variables. A binary becomes a library when it is first used.
#include <mutex>
#include <unordered_map>

#include "cudart/runtime.h"

namespace gpurt::cudart {
namespace {

struct Binary {
  const void* image;
  CUlibrary library = nullptr;
  CUresult load_result = CUDA_SUCCESS;  // kept, so that the driver explains a failure once
};

struct Symbol {
  Binary* binary;
  const char* name;
  bool is_function = false;
  CUkernel kernel = nullptr;
  void** managed = nullptr;  // where host code looks for a __managed__ variable's address
};

struct Registry {
  std::mutex mutex;
  std::unordered_map<const void*, Symbol> symbols;
};

Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

CUlibrary library_of(Binary& binary) {
  if (!binary.library && binary.load_result == CUDA_SUCCESS) {
    initialize();
    binary.load_result = ::cuLibraryLoadData(&binary.library, binary.image, nullptr, nullptr, 0,
                                             nullptr, nullptr, 0);
  }
  check(binary.load_result);
  return binary.library;
}

void add(const void* address, const Symbol& symbol) {
  const std::lock_guard lock(registry().mutex);
  registry().symbols.emplace(address, symbol);
}

// Programs name a managed variable by its own address, not by the one that was registered.
const Symbol& variable_at(const void* address) {
  const auto& symbols = registry().symbols;
  if (const auto found = symbols.find(address); found != symbols.end()) return found->second;
  for (const auto& [key, symbol] : symbols) {
    if (address && symbol.managed && *symbol.managed == address) return symbol;
  }
  fail(cudaErrorInvalidSymbol);
}

std::span<std::byte> storage_of(const void* address) {
  activate();
  const std::lock_guard lock(registry().mutex);
  const Symbol& symbol = variable_at(address);
  require(!symbol.is_function, cudaErrorInvalidSymbol);
  CUdeviceptr base = 0;
  size_t bytes = 0;
  const auto get = symbol.managed ? driver::cuLibraryGetManaged : driver::cuLibraryGetGlobal;
  get(&base, &bytes, library_of(*symbol.binary), symbol.name);
  return {convert<std::byte*>(base), bytes};
}

}  // namespace

CUkernel kernel_of(const void* function) {
  require(function != nullptr, cudaErrorInvalidDeviceFunction);
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().symbols.find(function);
  if (found == registry().symbols.end()) return convert<CUkernel>(function);
  Symbol& symbol = found->second;
  require(symbol.is_function, cudaErrorInvalidDeviceFunction);
  if (!symbol.kernel) {
    driver::cuLibraryGetKernel(&symbol.kernel, library_of(*symbol.binary), symbol.name);
  }
  return symbol.kernel;
}

void* host_function_of(CUfunction function) {
  const std::lock_guard lock(registry().mutex);
  for (const auto& [address, symbol] : registry().symbols) {
    CUfunction candidate = nullptr;
    if (symbol.kernel) driver::cuKernelGetFunction(&candidate, symbol.kernel);
    if (candidate == function) return const_cast<void*>(address);
  }
  return function;
}

void* symbol_address(const void* symbol, size_t offset, size_t bytes) {
  const std::span<std::byte> storage = storage_of(symbol);
  require(offset <= storage.size() && bytes <= storage.size() - offset);
  return storage.data() + offset;
}

void api::cudaGetSymbolAddress(void** address, const void* symbol) {
  deref(address) = storage_of(symbol).data();
}

void api::cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  deref(bytes) = storage_of(symbol).size();
}

// What the code that nvcc generates calls.
#pragma GCC visibility push(default)
extern "C" {

void* __cudaRegisterFatBinary(const void* image) {
  return new Binary{image};
}

void __cudaRegisterFatBinaryEnd(void* /*binary*/) {}

void __cudaUnregisterFatBinary(void* handle) {
  const auto* binary = static_cast<Binary*>(handle);
  // At exit the driver may have gone first, which is as good.
  if (binary->library) ::cuLibraryUnload(binary->library);
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().symbols,
                [&](const auto& entry) { return entry.second.binary == binary; });
  delete binary;
}

// Each of these three gets more arguments from nvcc, which say nothing that the PTX does not.
void __cudaRegisterFunction(void* binary, const void* function, const char*, const char* name) {
  add(function, {.binary = static_cast<Binary*>(binary), .name = name, .is_function = true});
}

void __cudaRegisterVar(void* binary, const void* variable, const char*, const char* name) {
  add(variable, {.binary = static_cast<Binary*>(binary), .name = name});
}

void __cudaRegisterManagedVar(void* binary, void** pointer, const char*, const char* name) {
  add(pointer, {.binary = static_cast<Binary*>(binary), .name = name, .managed = pointer});
}

// Called before host code first touches one of the binary's managed variables.
char __cudaInitModule(void* binary) try {
  activate();
  const std::lock_guard lock(registry().mutex);
  for (const auto& [address, symbol] : registry().symbols) {
    if (symbol.binary != binary || !symbol.managed) continue;
    driver::cuLibraryGetManaged(convert<CUdeviceptr*>(symbol.managed), nullptr,
                                library_of(*symbol.binary), symbol.name);
  }
  return 1;
} catch (...) {
  record_current_error();
  return 0;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace gpurt::cudart
