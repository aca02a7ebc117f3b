// SPDX-License-Identifier: MIT
// However a program finds a driver function, it must find ours.
#include <cuda.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

namespace {

void* exported(const char* symbol) {
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), symbol);
}

void* resolved(const char* name, int version, cuuint64_t flags = 0) {
  void* function = nullptr;
  EXPECT_EQ(cuGetProcAddress(name, &function, version, flags, nullptr), CUDA_SUCCESS);
  return function;
}

TEST(Entry, ResolverGivesTheHookOfEachForm) {
  constexpr auto kPerThread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  EXPECT_EQ(resolved("cuLaunchKernel", 12000), exported("cuLaunchKernel"));
  EXPECT_EQ(resolved("cuLaunchKernel", 12000, kPerThread), exported("cuLaunchKernel_ptsz"));
  EXPECT_EQ(resolved("cuMemcpyHtoD", 12000, kPerThread), exported("cuMemcpyHtoD_v2_ptds"));
  EXPECT_EQ(resolved("cuGetProcAddress", 11030), exported("cuGetProcAddress"));
  EXPECT_EQ(resolved("cuGetProcAddress", 12000), exported("cuGetProcAddress_v2"));
}

TEST(Entry, LoaderLookUpsGiveTheirUsualAnswers) {
  EXPECT_EQ(dlsym(RTLD_NEXT, "cuLaunchKernel"), exported("cuLaunchKernel"));
  EXPECT_EQ(dlsym(RTLD_NEXT, "getpid"), dlsym(RTLD_DEFAULT, "getpid"));
  EXPECT_EQ(dlsym(RTLD_NEXT, "cuNoSuchCall"), nullptr);
  EXPECT_EQ(dlopen("libcuda.so", RTLD_NOW), dlopen("libcuda.so.1", RTLD_NOW));
}

TEST(Entry, CallsWorkBeforeInitialisation) {
  int version = 0;
  ASSERT_EQ(cuDriverGetVersion(&version), CUDA_SUCCESS);
  EXPECT_GE(version, 12000);
}

TEST(Entry, CallWithNarrowAddressesIsRefused) {
  const auto copy =
      reinterpret_cast<CUresult (*)(unsigned, unsigned, unsigned)>(exported("cuMemcpyDtoD"));
  EXPECT_EQ(copy(0, 0, 0), CUDA_ERROR_NOT_SUPPORTED);
}

}  // namespace
