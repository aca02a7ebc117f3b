# SPDX-License-Identifier: MIT
# For tests/e2e/test_drm.py. tools/vm/run builds the double, for the kernel that it boots.
TEST_PROGRAMS += $(O)/tests/drm-client

$(O)/obj/tests/drm/%.o: FLAGS += -Itools -Itests $(DRM_FLAGS)
$(O)/obj/tests/drm/%.o: override CXXFLAGS += -O0
$(O)/tests/drm-client: private LIBS = $(DRM_CLIENT_LIBS)
$(O)/tests/drm-client: $(call objects,tests/drm/client.cpp tools/drm/card.cpp tests/kselftest/vgem.c)
	$(link)

# ENOSYS is what nouveau gives a file that mixes the two ways to submit.
.PHONY: lint-fake-nouveau
lint-kmod: lint-fake-nouveau
lint-fake-nouveau:
	$(Q)$(CHECKPATCH) --ignore ENOSYS tests/drm/fake_nouveau.c
