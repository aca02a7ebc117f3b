# SPDX-License-Identifier: MIT
PRODUCTS += $(O)/bench/decisions

$(O)/bench/decisions: $(call objects,tools/bench/core/*.cpp) $(O)/obj/libcore.a
	$(link)
