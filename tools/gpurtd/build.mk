# SPDX-License-Identifier: MIT
PRODUCTS += $(O)/bin/gpurtd

$(O)/bin/gpurtd: $(call objects,tools/gpurtd/*.cpp) \
		$(O)/obj/libarbiter.a $(O)/obj/libcore.a $(O)/obj/libcommon.a
	$(link)
