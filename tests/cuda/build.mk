# SPDX-License-Identifier: MIT
#
# GoogleTest programs that use CUDA. A build.mk below adds one with
#   TEST_PROGRAMS += $(O)/tests/cuda/NAME_test
#   $(O)/tests/cuda/NAME_test: $(call objects,tests/cuda/NAME/*.cu tests/cuda/NAME/*.cpp)
#           $(link_cuda_test)
# They have no rpath, so whoever runs them picks the driver and the runtime. nvcc takes long
# over GoogleTest's headers: keep kernels in .cu files and test cases in .cpp files.

# PTX alone, for the oldest architecture that CUDA 13 knows: every driver can run it.
NVCCFLAGS ?= -O2 -gencode arch=compute_75,code=compute_75

$(O)/obj/%.cu.o: %.cu
	$(call step,NVCC)
	$(Q)$(NVCC) -std=c++20 -Iinclude -Ilibgpurt -Xcompiler -fPIC,-Wall,-Wextra $(FLAGS) $(NVCCFLAGS) \
		-MMD -MP -MF $(@:.o=.d) -c -o $@ $<

define link_cuda_test
$(call step,LD)
$(Q)$(NVCC_LINK) -cudart shared -cudadevrt none --no-device-link -o $@ \
	$(filter %.o,$^) $(filter %.a,$^) $(LIBS) -lcuda -lgtest_main -lgtest -lpthread
endef
