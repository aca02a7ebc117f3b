# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/cuda/isa_test

# Unoptimised, the references cannot be moved across their changes of the rounding mode.
$(O)/obj/tests/cuda/isa/%.cu.o: NVCCFLAGS := $(filter-out -O%,$(NVCCFLAGS))
$(O)/obj/tests/cuda/isa/%.cpp.o: override CXXFLAGS += -O0

$(O)/tests/cuda/isa_test: $(call objects,tests/cuda/isa/*.cu) $(call unit,tests/cuda/isa)
	$(link_cuda_test)
