# SPDX-License-Identifier: MIT
# Whatever links libptx.a also needs -lzstd -llz4.

# Inlining the tree's constructors everywhere is slow to build, and gains little.
$(call objects,libgpurt/ptx/parser.cpp libgpurt/ptx/printer.cpp): CXXFLAGS += -Os

$(O)/obj/libptx.a: $(call objects,libgpurt/ptx/*.cpp)
	$(archive)
