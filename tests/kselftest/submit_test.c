// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Submitting by ioctl. */
#include <sched.h>
#include <time.h>

#include "case.h"

#define NEXT	(THROTTLED_AT + 100)

static int ticks;

static void tick(int number)
{
	__atomic_add_fetch(&ticks, 1, __ATOMIC_SEQ_CST);
}

static void tick_every_10ms(int flags)
{
	struct sigaction action = { .sa_handler = tick, .sa_flags = flags };
	struct itimerspec often = { { 0, 10 * MSEC }, { 0, 10 * MSEC } };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	timer_t timer;

	MUST(!sigaction(SIGUSR1, &action, NULL) && !timer_create(CLOCK_MONOTONIC, &event, &timer));
	MUST(!timer_settime(timer, 0, &often, NULL));
}

/* Returns a child that sleeps in the command, and will exit with its errno. */
static pid_t start_sleeper(int fd, __u32 position)
{
	pid_t pid = fork();
	char path[64];

	if (!pid)
		_exit(submit(fd, position, 0));
	snprintf(path, sizeof(path), "/proc/%d/stack", pid);
	MUST(EVENTUALLY(strstr(read_text(path), "ioctl_submit") && !waitpid(pid, NULL, WNOHANG)));
	return pid;
}

static int try_submit(int fd, struct gpurt_submit arg)
{
	return refused(fd, GPURT_IOC_SUBMIT, &arg);
}

static int try_complete(int fd, struct gpurt_complete arg)
{
	return refused(fd, GPURT_IOC_COMPLETE, &arg);
}

CASE(idle_engine_is_granted_at_once)
{
	struct gpurt_submit slice = { GPURT_ENGINE_COPY, GPURT_LANES - 1, LONG_US };
	struct gpurt_complete done = { GPURT_ENGINE_COPY, GPURT_LANES - 1, LONG_US };
	int fd;

	create_vgpu("a", DEFAULTS);
	fd = attach("a");
	slice.deadline_ns = 1;
	ASSERT_EQ(0, call(fd, GPURT_IOC_SUBMIT, &slice));
	EXPECT_LT(0, slice.slice_us);
	EXPECT_LE(GPURT_STATE_RUNNING, first_context("a").state);
	usleep(10000);
	ASSERT_EQ(0, call(fd, GPURT_IOC_COMPLETE, &done));
	EXPECT_EQ(GPURT_STATE_IDLE, first_context("a").state);
	EXPECT_LE(10 * MSEC, counter("a", GPURT_COUNTER_COPY_NS));
	EXPECT_EQ(0, counter("a", GPURT_COUNTER_COMPUTE_NS));
}

CASE(submit_refuses_bad_input)
{
	int fd = attach("default.0"), gated = attach_gated("default.0").fd;

	EXPECT_EQ(EINVAL, try_submit(fd, (struct gpurt_submit){ GPURT_NR_ENGINES, 0, 1 }));
	EXPECT_EQ(EINVAL, try_submit(fd, (struct gpurt_submit){ 0, GPURT_LANES, 1 }));
	EXPECT_EQ(EINVAL, try_submit(fd, (struct gpurt_submit){ 0, 0, 1, .flags = 1 }));
	EXPECT_EQ(EINVAL, try_submit(fd, (struct gpurt_submit){ 0, 0, 1, .pad = 1 }));
	EXPECT_EQ(EOPNOTSUPP, try_submit(gated, (struct gpurt_submit){ 0, 0, 1 }));
	ASSERT_EQ(0, submit(fd, 1U << 30, 0));
	EXPECT_EQ(ERANGE, try_submit(fd, (struct gpurt_submit){ 0, 0, (1U << 31) + 1 }));
}

CASE(complete_refuses_bad_input)
{
	int fd = attach("default.0"), gated = attach_gated("default.0").fd;

	ASSERT_EQ(0, submit(fd, 100, 0) ?: complete(fd, 50));
	EXPECT_EQ(EINVAL, try_complete(fd, (struct gpurt_complete){ GPURT_NR_ENGINES, 0, 100 }));
	EXPECT_EQ(EINVAL, try_complete(fd, (struct gpurt_complete){ 0, GPURT_LANES, 100 }));
	EXPECT_EQ(EINVAL, try_complete(fd, (struct gpurt_complete){ 0, 0, 100, .flags = 1 }));
	EXPECT_EQ(ERANGE, try_complete(fd, (struct gpurt_complete){ 0, 0, 49 }));
	EXPECT_EQ(ERANGE, try_complete(fd, (struct gpurt_complete){ 0, 0, 101 }));
	EXPECT_EQ(EOPNOTSUPP, try_complete(gated, (struct gpurt_complete){}));
	EXPECT_EQ(0, complete(fd, 100));
}

CASE(sleeps_until_the_holder_completes)
{
	int holder, waiter;
	pid_t pid;

	create_vgpu("holder", DEFAULTS);
	create_vgpu("waiter", DEFAULTS);
	holder = attach("holder");
	waiter = attach("waiter");
	ASSERT_EQ(0, submit(holder, LONG_US, 0));
	pid = fork();
	if (!pid)
		_exit(submit(waiter, 100, 0));
	usleep(50000);
	EXPECT_TRUE(!counter("waiter", GPURT_COUNTER_GRANTS) ||
		    counter("holder", GPURT_COUNTER_OVERDUE));
	ASSERT_EQ(0, complete(holder, LONG_US));
	EXPECT_EQ(0, exit_status(pid));
}

CASE(all_sleepers_wake_when_the_cap_is_lifted)
{
	int fd = attach_throttled("a");
	pid_t first = start_sleeper(fd, NEXT), second = start_sleeper(fd, NEXT + 100);

	ASSERT_EQ(0, set_vgpu("a", SETTING(CAP, GPURT_NONE)));
	EXPECT_EQ(0, exit_status(first));
	EXPECT_EQ(0, exit_status(second));
}

CASE(timeout_leaves_the_slice_announced)
{
	int fd = attach_throttled("a");
	__u64 start = now_ns();

	EXPECT_EQ(ETIMEDOUT, submit(fd, NEXT, 30 * MSEC));
	EXPECT_LE(30 * MSEC, now_ns() - start);
	EXPECT_EQ(GPURT_STATE_THROTTLED, first_context("a").state);
	EXPECT_EQ(ETIMEDOUT, submit(fd, NEXT, 1));
	ASSERT_EQ(0, complete(fd, NEXT));
	EXPECT_EQ(GPURT_STATE_IDLE, first_context("a").state);
}

CASE(signal_interrupts)
{
	struct gpurt_submit farthest = { .position = NEXT, .deadline_ns = ~0ULL };
	int fd = attach_throttled("a");

	tick_every_10ms(0);
	EXPECT_EQ(EINTR, submit(fd, NEXT, 0));
	EXPECT_EQ(EINTR, call(fd, GPURT_IOC_SUBMIT, &farthest));
}

CASE(restart_keeps_the_deadline)
{
	int fd = attach_throttled("a");

	tick_every_10ms(SA_RESTART);
	EXPECT_EQ(ETIMEDOUT, submit(fd, NEXT, 100 * MSEC));
	EXPECT_LT(0, ticks);
}

CASE(deadline_is_on_the_clock_of_the_time_namespace)
{
	int fd = attach_throttled("a");
	pid_t pid;

	ASSERT_EQ(0, unshare(CLONE_NEWTIME));
	ASSERT_EQ(0, write_text("/proc/self/timens_offsets", "monotonic 86400 0"));
	pid = fork();
	if (!pid)
		_exit(submit(fd, NEXT, 10 * MSEC));
	EXPECT_EQ(ETIMEDOUT, exit_status(pid));
}

CASE(sleeper_learns_that_the_context_ended)
{
	struct gpurt_attach arg = {};
	pid_t owner, sleeper;
	int fd;

	close(attach_throttled("a"));
	fd = open_vgpu("a");
	owner = fork();
	if (!owner)
		_exit(call(fd, GPURT_IOC_ATTACH, &arg) ?: pause());
	ASSERT_TRUE(EVENTUALLY(get_vgpu("a").nr_contexts));
	sleeper = start_sleeper(fd, 100);
	kill(owner, SIGKILL);
	EXPECT_EQ(ENOTCONN, exit_status(sleeper));
	exit_status(owner);
}

TEST_HARNESS_MAIN
