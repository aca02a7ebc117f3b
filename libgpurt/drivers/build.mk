# SPDX-License-Identifier: MIT
$(O)/obj/libdrivers.a: $(call objects,libgpurt/drivers/*.cpp)
	$(archive)
