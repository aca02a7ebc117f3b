# SPDX-License-Identifier: MIT
# Writers of traces, tables and plots. Outside the command, link libcommand.a after libreport.a.
REPORT_OBJECTS := $(call unit,tools/report)
$(REPORT_OBJECTS): FLAGS += -Itools

$(O)/obj/libreport.a: $(REPORT_OBJECTS)
	$(archive)

$(O)/bin/gpurt: $(REPORT_OBJECTS)
