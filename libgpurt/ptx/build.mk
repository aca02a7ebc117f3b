# SPDX-License-Identifier: MIT
# Whatever links libptx.a also needs -lzstd -llz4.

$(O)/obj/libptx.a: $(call objects,libgpurt/ptx/*.cpp)
	$(archive)
