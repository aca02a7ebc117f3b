# SPDX-License-Identifier: MIT
$(O)/obj/libcommon.a: $(call objects,libgpurt/common/*.cpp)
	$(archive)
