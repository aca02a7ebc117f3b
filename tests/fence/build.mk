# SPDX-License-Identifier: MIT
TEST_PROGRAMS += $(O)/tests/fence/tenant

$(O)/obj/tests/fence/tenant.cpp.o: FLAGS += -Itests
$(O)/tests/fence/tenant: private LIBS = -ldrm
$(O)/tests/fence/tenant: $(call objects,tests/fence/tenant.cpp tests/kselftest/vgem.c) \
		$(O)/obj/libarbiter.a $(O)/obj/libcommon.a
	$(link)
