# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/cuda/api_test

$(O)/obj/tests/cuda/api/%.cpp.o: override CXXFLAGS += -O0
$(O)/obj/tests/cuda/api/per_thread.cu.o: FLAGS := --default-stream per-thread
$(O)/tests/cuda/api_test: $(call objects,tests/cuda/api/*.cu) $(call unit,tests/cuda/api)
	$(link_cuda_test)
