# SPDX-License-Identifier: MIT
$(O)/obj/libarbiter.a: $(call unit,libgpurt/arbiter)
	$(archive)
