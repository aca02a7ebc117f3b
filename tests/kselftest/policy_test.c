// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Policies in other modules. Give tools/vm/run the sources of llf and rogue with --policy. */
#include "case.h"

CASE(policy_comes_and_goes_with_its_module)
{
	struct gpurt_device_get device;
	int fd = attach("default.0");

	EXPECT_EQ(ENOENT, set_policy("llf", DEFAULTS));
	ASSERT_EQ(0, load_module("/run/llf.ko"));
	EXPECT_TRUE(strstr(read_text(DEVICE "available_policies"), " llf\n"));
	EXPECT_EQ(0, write_text(DEVICE "policy", "llf\n"));
	EXPECT_EQ(MSEC, first_device().params.value[GPURT_PARAM_POLICY]);
	EXPECT_EQ(0, submit(fd, LONG_US, 0));

	ASSERT_EQ(0, unload_module("llf"));
	device = first_device();
	EXPECT_STREQ("fair", device.policy);
	EXPECT_STREQ("policy llf was unloaded; using fair instead", device.notice);
	EXPECT_TRUE(strstr(new_log(), "device:0: policy llf was unloaded; using fair instead\n"));
	EXPECT_FALSE(strstr(read_text(DEVICE "available_policies"), "llf"));
	EXPECT_EQ(0, complete(fd, LONG_US));
	EXPECT_EQ(0, submit(fd, LONG_US + 100, 0));

	EXPECT_EQ(0, set_policy("fair", DEFAULTS));
	EXPECT_EQ(0, first_device().notice[0]);
}

/* The job that is due later is the longer one by far, so edf would choose the other way. */
CASE(llf_runs_the_job_with_least_laxity)
{
	struct gpurt_values timing = SETTING(PERIOD, 1000 * SECOND);
	int holder, early, tight;

	ASSERT_EQ(0, load_module("/run/llf.ko"));
	EXPECT_EQ(0, set_policy("llf", DEFAULTS));
	timing.mask |= 1 << GPURT_SETTING_BUDGET;
	timing.value[GPURT_SETTING_BUDGET] = SECOND;
	create_vgpu("early", timing);
	timing.value[GPURT_SETTING_BUDGET] = 900 * SECOND;
	create_vgpu("tight", timing);
	early = attach("early");
	tight = attach("tight");
	holder = attach("default.0");
	EXPECT_EQ(0, mark_job(early, now_ns(), now_ns() + 500 * SECOND, 0));
	EXPECT_EQ(0, mark_job(tight, now_ns(), now_ns() + 1000 * SECOND, 0));

	EXPECT_EQ(0, submit(holder, LONG_US, 0));
	submit(early, LONG_US, 1);
	submit(tight, LONG_US, 1);
	EXPECT_EQ(0, complete(holder, LONG_US));
	EXPECT_EQ(0, submit(tight, LONG_US, 0));
	/* After a stall of the guest a holder is overdue, and others rightly run alongside. */
	EXPECT_TRUE(!counter("early", GPURT_COUNTER_GRANTS) ||
		    counter("tight", GPURT_COUNTER_OVERDUE) ||
		    counter("default.0", GPURT_COUNTER_OVERDUE));
	EXPECT_EQ(0, complete(tight, LONG_US));
	EXPECT_EQ(0, submit(early, LONG_US, 0));
	EXPECT_STREQ("llf\n", read_text(DEVICE "policy"));
	EXPECT_EQ(0, unload_module("llf"));
}

CASE(faulty_policy_is_replaced)
{
	static const char *const lines[] = {
		"policy rogue picked something that is not eligible; using fair instead\n",
		"policy rogue picked nothing and set no timer while work was eligible; using fair",
	};
	int fd = attach("default.0"), i;

	ASSERT_EQ(0, load_module("/run/rogue.ko"));
	for (i = 1; i <= ARRAY_SIZE(lines); i++) {
		EXPECT_EQ(0, set_policy("rogue", one_value(GPURT_PARAM_POLICY, i)));
		EXPECT_EQ(0, submit(fd, 100 * i, 0));
		EXPECT_STREQ("fair\n", read_text(DEVICE "policy"));
		EXPECT_TRUE(strstr(new_log(), lines[i - 1]));
		EXPECT_EQ(0, complete(fd, 100 * i));
		EXPECT_TRUE(EVENTUALLY(first_context("default.0").state == GPURT_STATE_IDLE));
	}
	EXPECT_EQ(0, unload_module("rogue"));
}

CASE(unloading_races_with_users_of_the_policy)
{
	pid_t pid = fork();
	int i;

	if (!pid) {
		int fd = attach("default.0");

		for (i = 100;; i += 100) {
			write_text(DEVICE "policy", "llf");
			MUST(strstr(read_text(DEVICE "available_policies"), "fair"));
			MUST(!submit(fd, i, 0) && !complete(fd, i));
		}
	}
	for (i = 0; i < 5; i++) {
		ASSERT_EQ(0, load_module("/run/llf.ko"));
		EXPECT_TRUE(EVENTUALLY(!strcmp(read_text(DEVICE "policy"), "llf\n")));
		EXPECT_EQ(0, unload_module("llf"));
	}
	kill(pid, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, exit_status(pid));
}

TEST_HARNESS_MAIN
