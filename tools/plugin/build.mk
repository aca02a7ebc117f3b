# SPDX-License-Identifier: MIT
# The loader of policies from outside the tree. Link libcore.a after it.
PLUGIN_OBJECTS := $(call objects,tools/plugin/*.cpp)
$(PLUGIN_OBJECTS): FLAGS += -Itools

$(O)/obj/libplugin.a: $(PLUGIN_OBJECTS)
	$(archive)

$(O)/bin/gpurt: $(PLUGIN_OBJECTS) $(O)/obj/libcore.a

# The example, and one that goes wrong on request.
PRODUCTS += $(O)/examples/llf.so
TEST_PROGRAMS += $(O)/tests/rogue.so

$(O)/examples/llf.so: tools/examples/policy/llf.c
$(O)/tests/rogue.so: tests/kselftest/rogue/rogue.c
$(O)/examples/llf.so $(O)/tests/rogue.so: $(wildcard include/*/*.h include/*/*/*.h)
	$(call step,CC)
	$(Q)$(CC) -shared -fPIC $(WARNINGS) -Wno-unused-parameter -Iinclude $(CFLAGS) $(LDFLAGS) \
		-o $@ $(filter %.c,$^)
