# SPDX-License-Identifier: MIT
$(O)/obj/libarbiter.a: $(call objects,libgpurt/arbiter/*.cpp)
	$(archive)
