// SPDX-License-Identifier: MIT
//
// A CUDA program that does as it is told, for tests/e2e/allocator.py. Each line of its input is a
// command and two numbers. It answers with a CUresult and two numbers. Handles travel as numbers.
#include <cuda.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

struct Reply {
  uint64_t first = 0;
  uint64_t second = 0;
};
using Command = Reply (*)(uint64_t, uint64_t);

constexpr size_t kRowBytes = 16 << 10;  // of whatever has rows

CUdevice device;
CUstream stream;

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw result;
}

// Calls a function whose first parameter is its result.
template <class Result, class... Parameters>
Result get(CUresult (*function)(Result*, Parameters...), std::type_identity_t<Parameters>... rest) {
  Result result{};
  check(function(&result, rest...));
  return result;
}

Reply reply(auto handle) {
  return {std::bit_cast<uint64_t>(handle)};
}

Reply done(CUresult result) {
  check(result);
  return {};
}

template <class Handle>
Handle as(uint64_t number) {
  return std::bit_cast<Handle>(number);
}

// Contexts

Reply use(CUcontext context) {
  check(cuCtxSetCurrent(context));
  device = get(cuCtxGetDevice);
  stream = get(cuStreamCreate, CU_STREAM_NON_BLOCKING);
  return reply(context);
}

Reply create_context(uint64_t ordinal, uint64_t) {
#if CUDA_VERSION >= 13000
  return use(get(cuCtxCreate, nullptr, 0, static_cast<int>(ordinal)));
#else
  return use(get(cuCtxCreate, 0, static_cast<int>(ordinal)));
#endif
}

Reply load_module(uint64_t bytes, uint64_t) {
  const std::string ptx =
      ".version 7.0\n.target sm_75\n.address_size 64\n"
      ".visible .global .align 4 .b8 table[" +
      std::to_string(bytes) + "];\n";
  return reply(get(cuModuleLoadData, ptx.c_str()));
}

Reply memory_info(uint64_t, uint64_t) {
  size_t free, total;
  check(cuMemGetInfo(&free, &total));
  return {free, total};
}

// Linear memory and arrays

Reply pitched(uint64_t bytes, uint64_t) {
  CUdeviceptr address;
  size_t pitch;
  // Each row is padded to kRowBytes.
  check(cuMemAllocPitch(&address, &pitch, kRowBytes - 100, bytes / kRowBytes, 4));
  return {address, pitch};
}

Reply array(uint64_t bytes, uint64_t) {
  const CUDA_ARRAY_DESCRIPTOR shape{kRowBytes / 4, bytes / kRowBytes, CU_AD_FORMAT_FLOAT, 1};
  return reply(get(cuArrayCreate, &shape));
}

CUDA_ARRAY3D_DESCRIPTOR volume(uint64_t bytes) {
  constexpr size_t kSide = 512;
  return {kSide, kSide, bytes / (kSide * kSide * 4), CU_AD_FORMAT_HALF, 2, 0};
}

Reply array3d(uint64_t bytes, uint64_t) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = volume(bytes);
  return reply(get(cuArray3DCreate, &shape));
}

// One element wide, which a card pads many times over.
Reply thin_array(uint64_t side, uint64_t) {
  const CUDA_ARRAY3D_DESCRIPTOR shape{1, side, side, CU_AD_FORMAT_FLOAT, 1, 0};
  return reply(get(cuArray3DCreate, &shape));
}

Reply mipmap(uint64_t bytes, uint64_t) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = volume(bytes);
  return reply(get(cuMipmappedArrayCreate, &shape, 3));
}

Reply attribute(uint64_t address, uint64_t which) {
  uint64_t value = 0;
  check(cuPointerGetAttribute(&value, static_cast<CUpointer_attribute>(which), address));
  return {value};
}

// Finds cuMemAlloc through a cuGetProcAddress that was itself found through cuGetProcAddress.
Reply resolved(uint64_t bytes, uint64_t version) {
  using FirstResolver = CUresult(const char*, void**, int, cuuint64_t);
  const int cuda = version == 1 ? 11030 : 12000;
  void *resolver, *allocate;
  check(cuGetProcAddress("cuGetProcAddress", &resolver, cuda, 0, nullptr));
  check(version == 1 ? reinterpret_cast<FirstResolver*>(resolver)("cuMemAlloc", &allocate, cuda, 0)
                     : reinterpret_cast<decltype(&cuGetProcAddress)>(resolver)(
                           "cuMemAlloc", &allocate, cuda, 0, nullptr));
  return {get(reinterpret_cast<decltype(&cuMemAlloc)>(allocate), bytes)};
}

// Threads allocate until they are refused. Answers with the number of allocations.
Reply fill(uint64_t bytes, uint64_t thread_count) {
  const CUcontext context = get(cuCtxGetCurrent);
  std::atomic<uint64_t> count;
  std::vector<std::jthread> threads(thread_count);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      cuCtxSetCurrent(context);
      for (CUdeviceptr address; cuMemAlloc(&address, bytes) == CUDA_SUCCESS;) {
        ++count;
        // Frees race too.
        if (cuMemAlloc(&address, bytes) == CUDA_SUCCESS) cuMemFree(address);
      }
    });
  }
  threads.clear();
  return {count};
}

// Contents, and sharing them

constexpr unsigned char kPaint = 0xa5;

Reply paint(uint64_t address, uint64_t bytes) {
  check(cuMemsetD8(address, kPaint, bytes));
  return done(cuStreamSynchronize(nullptr));
}

// Answers with the number of bytes that are painted, and of those that are not zero.
Reply survey(uint64_t address, uint64_t bytes) {
  std::vector<unsigned char> copy(bytes);
  check(cuMemcpyDtoH(copy.data(), address, bytes));
  return {uint64_t(std::ranges::count(copy, kPaint)), bytes - std::ranges::count(copy, 0)};
}

Reply range(uint64_t address, uint64_t) {
  Reply answer;
  CUdeviceptr base;
  check(cuMemGetAddressRange(&base, &answer.second, address));
  answer.first = base;
  return answer;
}

// The handle travels in the file that IPC_FILE names.
Reply export_ipc(uint64_t address, uint64_t) {
  const CUipcMemHandle handle = get(cuIpcGetMemHandle, address);
  std::ofstream(std::getenv("IPC_FILE")).write(handle.reserved, sizeof handle);
  return {};
}

Reply open_ipc(uint64_t, uint64_t) {
  CUipcMemHandle handle{};
  std::ifstream(std::getenv("IPC_FILE")).read(handle.reserved, sizeof handle);
  return {get(cuIpcOpenMemHandle, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)};
}

// Virtual memory

CUmemLocation here() {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = device;
  return location;
}

constexpr auto kFile = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

Reply handle(uint64_t bytes, uint64_t on_host) {
  constexpr int kHostNuma = 3;  // newer than CUDA 12.0
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.requestedHandleTypes = kFile;
  properties.location = here();
  if (on_host) properties.location.type = static_cast<CUmemLocationType>(kHostNuma);
  return {get(cuMemCreate, bytes, &properties, 0)};
}

Reply map(uint64_t handle, uint64_t bytes) {
  const CUdeviceptr address = get(cuMemAddressReserve, bytes, 0, 0, 0);
  check(cuMemMap(address, bytes, 0, handle, 0));
  return {address};
}

Reply reimport(uint64_t handle, uint64_t) {
  int file;
  check(cuMemExportToShareableHandle(&file, handle, kFile, 0));
  const uint64_t imported = get(cuMemImportFromShareableHandle, as<void*>(file), kFile);
  close(file);
  return {imported};
}

// Pools and graphs

Reply create_pool(uint64_t threshold_bytes, uint64_t) {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = here();
  const CUmemoryPool pool = get(cuMemPoolCreate, &properties);
  check(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold_bytes));
  return reply(pool);
}

Reply pooled(uint64_t bytes, uint64_t pool) {
  return {pool ? get(cuMemAllocFromPoolAsync, bytes, as<CUmemoryPool>(pool), stream)
               : get(cuMemAllocAsync, bytes, stream)};
}

Reply synchronize_event(uint64_t, uint64_t) {
  const CUevent event = get(cuEventCreate, 0);
  check(cuEventRecord(event, stream));
  return done(cuEventSynchronize(event));
}

// Answers with the executable graph, which has run, and the address of its allocation.
Reply run_graph(CUgraph graph, CUdeviceptr address) {
  const CUgraphExec executable = get(cuGraphInstantiateWithFlags, graph, 0);
  check(cuGraphDestroy(graph));
  check(cuGraphLaunch(executable, stream));
  check(cuStreamSynchronize(stream));
  return {reply(executable).first, address};
}

Reply built_graph(uint64_t bytes, uint64_t keep) {
  const CUgraph graph = get(cuGraphCreate, 0);
  CUDA_MEM_ALLOC_NODE_PARAMS allocation{};
  allocation.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  allocation.poolProps.location = here();
  allocation.bytesize = bytes;
  const CUgraphNode node = get(cuGraphAddMemAllocNode, graph, nullptr, 0, &allocation);
  if (!keep) get(cuGraphAddMemFreeNode, graph, &node, 1, allocation.dptr);
  return run_graph(graph, allocation.dptr);
}

Reply captured_graph(uint64_t bytes, uint64_t) {
  CUdeviceptr address;
  CUgraph graph;
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  const CUresult result = cuMemAllocAsync(&address, bytes, stream);
  if (result == CUDA_SUCCESS) check(cuMemFreeAsync(address, stream));
  check(cuStreamEndCapture(stream, &graph));
  check(result);
  return run_graph(graph, address);
}

Reply end_capture(uint64_t, uint64_t) {
  CUgraph graph;
  return done(cuStreamEndCapture(stream, &graph));
}

// A stream that stands still until `resume`, and a thread that waits for it.
std::atomic<bool> resumed;
std::jthread waiting_thread;

Reply stall(uint64_t, uint64_t) {
  const auto wait = [](void*) { resumed.wait(false); };
  return done(cuLaunchHostFunc(stream, wait, nullptr));
}

Reply free_in_thread(uint64_t address, uint64_t) {
  waiting_thread = std::jthread([address, context = get(cuCtxGetCurrent)] {
    cuCtxSetCurrent(context);
    cuMemFree(address);
  });
  return {};
}

Reply resume(uint64_t, uint64_t) {
  resumed = true;
  resumed.notify_all();
  waiting_thread = {};
  return {};
}

#define DO(expression) \
  []([[maybe_unused]] uint64_t a, [[maybe_unused]] uint64_t b) -> Reply { return expression; }

std::map<std::string, Command> commands() {
  return {
      {"pid", DO({static_cast<uint64_t>(getpid())})},
      {"retain_primary", DO(use(get(cuDevicePrimaryCtxRetain, static_cast<int>(a))))},
      {"release_primary", DO(done(cuDevicePrimaryCtxRelease(static_cast<int>(a))))},
      {"reset_primary", DO(done(cuDevicePrimaryCtxReset(static_cast<int>(a))))},
      {"create_context", create_context},
      {"destroy_context", DO(done(cuCtxDestroy(as<CUcontext>(a))))},
      {"set_stack", DO(done(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, a)))},
      {"module", load_module},
      {"unload", DO(done(cuModuleUnload(as<CUmodule>(a))))},
      {"memory_info", memory_info},
      {"total", DO({get(cuDeviceTotalMem, static_cast<int>(a))})},
      {"plain", DO({get(cuMemAlloc, a)})},
      {"managed", DO({get(cuMemAllocManaged, a, CU_MEM_ATTACH_GLOBAL)})},
      {"pitched", pitched},
      {"free", DO(done(cuMemFree(a)))},
      {"array", array},
      {"array3d", array3d},
      {"thin_array", thin_array},
      {"destroy_array", DO(done(cuArrayDestroy(as<CUarray>(a))))},
      {"mipmap", mipmap},
      {"destroy_mipmap", DO(done(cuMipmappedArrayDestroy(as<CUmipmappedArray>(a))))},
      {"attribute", attribute},
      {"resolved", resolved},
      {"fill", fill},
      {"paint", paint},
      {"paint_async", DO(done(cuMemsetD8Async(a, kPaint, b, stream)))},
      {"survey", survey},
      {"range", range},
      {"export_ipc", export_ipc},
      {"open_ipc", open_ipc},
      {"close_ipc", DO(done(cuIpcCloseMemHandle(a)))},
      {"handle", handle},
      {"release", DO(done(cuMemRelease(a)))},
      {"map", map},
      {"unmap", DO(done(cuMemUnmap(a, b)))},
      {"retain", DO({get(cuMemRetainAllocationHandle, as<void*>(a))})},
      {"reimport", reimport},
      {"create_pool", create_pool},
      {"destroy_pool", DO(done(cuMemPoolDestroy(as<CUmemoryPool>(a))))},
      {"trim", DO(done(cuMemPoolTrimTo(as<CUmemoryPool>(a), 0)))},
      {"pooled", pooled},
      {"free_async", DO(done(cuMemFreeAsync(a, stream)))},
      {"synchronize_stream", DO(done(cuStreamSynchronize(stream)))},
      {"synchronize_context", DO(done(cuCtxSynchronize()))},
      {"synchronize_event", synchronize_event},
      {"built_graph", built_graph},
      {"captured_graph", captured_graph},
      {"destroy_graph", DO(done(cuGraphExecDestroy(as<CUgraphExec>(a))))},
      {"trim_graphs", DO(done(cuDeviceGraphMemTrim(device)))},
      {"begin_capture", DO(done(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)))},
      {"end_capture", end_capture},
      {"stall", stall},
      {"free_in_thread", free_in_thread},
      {"resume", resume},
  };
}

}  // namespace

int main() {
  if (cuInit(0) != CUDA_SUCCESS) return 1;
  const auto known = commands();
  char name[32];
  // NOLINTNEXTLINE(cert-err34-c): the tests write the numbers
  for (uint64_t a, b; std::scanf("%31s %" SCNu64 " %" SCNu64, name, &a, &b) == 3;) {
    const auto command = known.find(name);
    if (command == known.end()) return 2;
    try {
      const Reply answer = command->second(a, b);
      std::printf("0 %" PRIu64 " %" PRIu64 "\n", answer.first, answer.second);
    } catch (const CUresult& result) {
      std::printf("%d 0 0\n", result);
    }
    if (std::fflush(stdout) != 0) return 1;
  }
}
