# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(addprefix $(O)/tests/cuda/,submit_test marks tenant tenant-static)

$(O)/tests/cuda/submit_test: private LIBS = -ldl
$(O)/tests/cuda/submit_test: $(call objects,tests/cuda/submit/kernels.cu tests/cuda/submit/*_test.cpp)
	$(link_cuda_test)

$(O)/tests/cuda/marks $(O)/tests/cuda/tenant: CUDART := shared
$(O)/tests/cuda/tenant-static: CUDART := static
$(O)/tests/cuda/marks: $(call objects,tests/cuda/submit/marks.cpp)
$(O)/tests/cuda/tenant $(O)/tests/cuda/tenant-static: $(call objects,tests/cuda/submit/tenant.cpp)
$(addprefix $(O)/tests/cuda/,marks tenant tenant-static): $(call objects,tests/cuda/submit/kernels.cu)
	$(call step,LD)
	$(Q)$(NVCC_LINK) -cudart $(CUDART) -o $@ $^
