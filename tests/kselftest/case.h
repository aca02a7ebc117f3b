/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The fixture of every case. */
#ifndef GPURT_KSELFTEST_CASE_H
#define GPURT_KSELFTEST_CASE_H

#include <kselftest_harness.h>

#include "common.h"

FIXTURE(gpurt) {};

FIXTURE_SETUP(gpurt)
{
	set_up();
}

FIXTURE_TEARDOWN(gpurt)
{
}

/* The harness's 30 seconds are too few for an emulated guest on a busy host. */
#define CASE(name) TEST_F_TIMEOUT(gpurt, name, 200)

#endif
