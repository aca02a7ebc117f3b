# SPDX-License-Identifier: MIT
# gpurt trace, top and metrics. The command takes ncurses statically and leaves HTTP to a second
# program, so it starts quickly and runs where neither library is installed.
PRODUCTS += $(O)/libexec/gpurt-metrics

OBSERVE_COMMANDS := metrics.cpp top.cpp trace.cpp
OBSERVE_LIBRARY := $(call unit,tools/observe,server.cpp $(OBSERVE_COMMANDS))
OBSERVE_OBJECTS := $(OBSERVE_LIBRARY) $(call objects,$(OBSERVE_COMMANDS:%=tools/observe/%))
METRICS_SERVER := $(O)/obj/tools/observe/server.cpp.o
$(OBSERVE_OBJECTS) $(METRICS_SERVER): FLAGS += -Itools
$(OBSERVE_OBJECTS) $(METRICS_SERVER): override CXXFLAGS += -O0
$(METRICS_SERVER): FLAGS += $(shell pkg-config --cflags cpp-httplib)

$(O)/bin/gpurt: private LIBS += -Wl,-Bstatic -lncursesw -ltinfo -Wl,-Bdynamic
$(O)/bin/gpurt: $(OBSERVE_OBJECTS)

$(O)/obj/libobserve.a: $(OBSERVE_LIBRARY)
	$(archive)

$(O)/libexec/gpurt-metrics: private LIBS = $(shell pkg-config --libs cpp-httplib)
$(O)/libexec/gpurt-metrics: $(METRICS_SERVER) \
		$(O)/obj/libobserve.a \
		$(addprefix $(O)/obj/,libreport.a libcommand.a libarbiter.a libdrivers.a libcommon.a)
	$(link)
