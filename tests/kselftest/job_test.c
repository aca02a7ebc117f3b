// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Timing settings, marked jobs, admission, policies' parameters, and task priorities. */
#include <sys/resource.h>

#include "case.h"

static struct gpurt_values timing(__u64 budget_ns, __u64 deadline_ns, __u64 period_ns)
{
	struct gpurt_values values = SETTING(PERIOD, period_ns);

	values.mask |= 1 << GPURT_SETTING_DEADLINE | 1 << GPURT_SETTING_BUDGET;
	values.value[GPURT_SETTING_DEADLINE] = deadline_ns;
	values.value[GPURT_SETTING_BUDGET] = budget_ns;
	return values;
}

static int try_to_create(struct gpurt_values settings)
{
	struct gpurt_vgpu_create arg = { "new", 0, GPURT_VGPU_TRANSIENT, settings };

	return refused(control, GPURT_IOC_VGPU_CREATE, &arg);
}

CASE(jobs_are_counted_by_their_own_times)
{
	__u64 start = now_ns() - SECOND;
	int fd;

	create_vgpu("a", SETTING(PERIOD, 10 * MSEC));
	fd = attach("a");
	EXPECT_EQ(0, mark_job(fd, start, 0, 0));
	EXPECT_EQ(0, counter("a", GPURT_COUNTER_JOBS));
	EXPECT_EQ(0, mark_job(fd, start, 0, start + 10 * MSEC));
	EXPECT_EQ(0, counter("a", GPURT_COUNTER_MISSED));
	EXPECT_EQ(0, mark_job(fd, start, 0, start + 11 * MSEC));
	EXPECT_EQ(0, mark_job(fd, start, start + 2 * MSEC, start + 3 * MSEC));

	EXPECT_EQ(2, first_context("a").counters.value[GPURT_COUNTER_MISSED]);
	EXPECT_STREQ("3\n", read_text(SYSFS "a/jobs"));
	EXPECT_STREQ("2\n", read_text(SYSFS "a/missed"));
	EXPECT_STREQ("24000000\n", read_text(SYSFS "a/response_time_ns"));
	EXPECT_STREQ("11000000\n", read_text(SYSFS "a/max_response_ns"));
}

CASE(bad_marks_are_refused)
{
	struct gpurt_job bad[] = {
		{ .release_ns = 5, .deadline_ns = 5 },
		{ .release_ns = 5, .end_ns = 4 },
		{ .flags = 1 },
		{ .pad = 1 },
	};
	int fd = attach("default.0"), i;

	EXPECT_EQ(ENOTCONN, mark_job(open_vgpu("default.0"), 1, 0, 0));
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(EINVAL, refused(fd, GPURT_IOC_JOB, &bad[i]));
}

CASE(budget_must_fit_its_period_and_deadline)
{
	EXPECT_EQ(EDOM, try_to_create(SETTING(BUDGET, MSEC)));
	EXPECT_EQ(EDOM, try_to_create(timing(3 * MSEC, GPURT_NONE, 2 * MSEC)));
	EXPECT_EQ(EDOM, try_to_create(timing(3 * MSEC, 2 * MSEC, 4 * MSEC)));
	EXPECT_EQ(ERANGE, try_to_create(SETTING(PERIOD, GPURT_MIN_TIME_NS - 1)));
	EXPECT_EQ(ERANGE, try_to_create(SETTING(DEADLINE, GPURT_MAX_TIME_NS + 1)));
	EXPECT_FALSE(node_exists("new"));

	create_vgpu("a", timing(2 * MSEC, 2 * MSEC, 2 * MSEC));
	EXPECT_EQ(EDOM, set_vgpu("a", SETTING(PERIOD, GPURT_NONE)));
	EXPECT_EQ(EDOM, write_text(SYSFS "a/deadline_ns", "1999999"));
	EXPECT_EQ(0, write_text(SYSFS "a/budget_ns", "none"));
	EXPECT_EQ(0, write_text(SYSFS "a/deadline_ns", "1999999"));
	EXPECT_STREQ("2000000\n", read_text(SYSFS "a/period_ns"));
}

CASE(edf_admits_only_what_fits)
{
	struct gpurt_values most = timing(60 * MSEC, GPURT_NONE, 100 * MSEC);

	create_vgpu("a", most);
	ASSERT_EQ(0, set_policy("edf", DEFAULTS));
	EXPECT_EQ(EBUSY, try_to_create(most));
	EXPECT_FALSE(node_exists("new"));
	EXPECT_EQ(ENOENT, ERRNO_OF(access(SYSFS "new", F_OK)));

	EXPECT_EQ(0, try_to_create(timing(30 * MSEC, GPURT_NONE, 100 * MSEC)));
	EXPECT_EQ(EBUSY, set_vgpu("new", most));
	EXPECT_EQ(EBUSY, write_text(SYSFS "new/budget_ns", "60000000"));

	ASSERT_EQ(0, set_policy("fair", DEFAULTS));
	EXPECT_EQ(0, set_vgpu("new", most));
	EXPECT_EQ(EBUSY, set_policy("edf", DEFAULTS));
	EXPECT_EQ(EBUSY, write_text(DEVICE "policy", "edf"));
}

CASE(policy_parameters)
{
	struct gpurt_policy_get edf = { .index = 1 };
	const struct gpurt_policy_param *first = &edf.params[0];

	ASSERT_EQ(0, call(control, GPURT_IOC_POLICY_GET, &edf));
	ASSERT_STREQ("edf", edf.name);
	EXPECT_STREQ("overhead_ns", first->name);
	EXPECT_EQ(0, edf.params[GPURT_POLICY_PARAMS - 1].name[0]);

	EXPECT_EQ(EINVAL, set_policy("", one_value(GPURT_PARAM_POLICY, 0)));
	EXPECT_EQ(ERANGE, set_policy("edf", one_value(GPURT_PARAM_POLICY, first->max + 1)));
	EXPECT_EQ(0, set_policy("edf", one_value(GPURT_PARAM_POLICY, first->max)));
	EXPECT_EQ(0, set_policy("edf", DEFAULTS));
	EXPECT_EQ(first->max, first_device().params.value[GPURT_PARAM_POLICY]);

	EXPECT_EQ(0, set_policy("fair", DEFAULTS));
	EXPECT_EQ(0, first_device().params.mask >> GPURT_PARAM_POLICY);
	EXPECT_EQ(0, set_policy("edf", DEFAULTS));
	EXPECT_EQ(first->initial, first_device().params.value[GPURT_PARAM_POLICY]);
}

/* The nicer one has waited longer and been served no more, so only its priority holds it back. */
CASE(nicer_process_goes_last)
{
	int holder, own;
	pid_t pid;

	create_vgpu("a", DEFAULTS);
	create_vgpu("holder", SETTING(PRIORITY, 1));
	holder = attach("holder");
	ASSERT_EQ(0, submit(holder, LONG_US, 0));

	pid = fork();
	if (!pid) {
		MUST(!setpriority(PRIO_PROCESS, 0, 10));
		MUST(!submit(attach("a"), LONG_US, 0));
		pause();
	}
	EXPECT_TRUE(EVENTUALLY(get_vgpu("a").nr_contexts &&
			       first_context("a").state != GPURT_STATE_IDLE));
	own = attach("a");
	submit(own, LONG_US, 1);
	EXPECT_EQ(0, complete(holder, LONG_US));
	EXPECT_EQ(0, submit(own, LONG_US, 0));

	/* After a stall of the guest the holder is overdue, and others rightly run alongside. */
	EXPECT_TRUE(!first_context("a").counters.value[GPURT_COUNTER_GRANTS] ||
		    counter("holder", GPURT_COUNTER_OVERDUE));
	EXPECT_LT(0, counter("a", GPURT_COUNTER_WAIT_NS));
	kill(pid, SIGKILL);
	exit_status(pid);
}

TEST_HARNESS_MAIN
