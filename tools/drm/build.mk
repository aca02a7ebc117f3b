# SPDX-License-Identifier: MIT
# Apart from the command, so that this alone needs libdrm to run.
PRODUCTS += $(if $(DRM_FLAGS),$(O)/libexec/gpurt-drm)

DRM_CLIENT_LIBS = $(shell pkg-config --libs libdrm_nouveau libdrm)
$(O)/obj/tools/drm/%.o: FLAGS += -Itools $(DRM_FLAGS)
$(O)/obj/tools/drm/%.o: override CXXFLAGS += -O0
$(O)/libexec/gpurt-drm: private LIBS = $(DRM_CLIENT_LIBS) -ldl
$(O)/libexec/gpurt-drm: $(call objects,tools/drm/*.cpp) \
		$(addprefix $(O)/obj/,libgpurt-drm.a libarbiter.a libcommon.a)
	$(link)
