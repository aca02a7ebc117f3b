# SPDX-License-Identifier: MIT
# The same load twice: as plain nvcc links it, and with the shared runtime that the CPU device needs.
TEST_PROGRAMS += $(O)/bench/load $(O)/bench/load-static

$(O)/bench/load: CUDART := shared
$(O)/bench/load-static: CUDART := static
$(O)/bench/load $(O)/bench/load-static: $(O)/obj/tools/bench/load.cu.o
	$(call step,LD)
	$(Q)$(NVCC) -cudart $(CUDART) -o $@ $<
