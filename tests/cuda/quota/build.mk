# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/cuda/allocator

$(O)/obj/tests/cuda/quota/allocator.cpp.o: CXXFLAGS += -O0
$(O)/tests/cuda/allocator: private LIBS = -L$(O)/lib -lcuda
$(O)/tests/cuda/allocator: $(call objects,tests/cuda/quota/*.cpp) | $(O)/lib/libcuda.so.1
	$(link)
