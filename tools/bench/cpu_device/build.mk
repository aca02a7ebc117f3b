# SPDX-License-Identifier: MIT
PRODUCTS += $(O)/bench/cpu_device

$(O)/bench/cpu_device: private LIBS = -lzstd -llz4
$(O)/bench/cpu_device: $(call objects,tools/bench/cpu_device/*.cpp) $(O)/obj/libexec.a $(O)/obj/libptx.a
	$(link)
