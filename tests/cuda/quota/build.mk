# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/cuda/allocator

$(O)/obj/tests/cuda/quota/allocator.cpp.o: CXXFLAGS += -O0
$(O)/tests/cuda/allocator: private LIBS = -L$(O)/lib -lcuda
$(O)/tests/cuda/allocator: $(call objects,tests/cuda/quota/allocator.cpp) | $(O)/lib/libcuda.so.1
	$(link)

TEST_PROGRAMS += $(O)/tests/stand-in/libnvidia-ml.so.1

$(O)/tests/stand-in/libnvidia-ml.so.1: private LIBS = -shared -Wl,-soname,$(@F) -ldl
$(O)/tests/stand-in/libnvidia-ml.so.1: $(call objects,tests/cuda/quota/stand_in_nvml.cpp)
	$(link)
