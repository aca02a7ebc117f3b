// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Slices that a driver's fence completes. It needs vgem, and reloads the module. */
#include <sys/eventfd.h>

#include "case.h"
#include "vgem.h"

static int try_fence(int fd, struct gpurt_fence arg)
{
	return refused(fd, GPURT_IOC_FENCE, &arg);
}

static int hand_in(int fd, __u32 position, int sync_file)
{
	return try_fence(fd, (struct gpurt_fence){ .position = position, .fd = sync_file });
}

/* Starts a job that ends at @position. Only the module keeps its sync_file's fence. */
static struct vgem_job run_job(int fd, int device, __u32 position)
{
	struct vgem_job job = vgem_new_job(device);
	int sync_file;

	MUST(!submit(fd, position, 60 * SECOND));
	sync_file = vgem_start(&job);
	MUST(!hand_in(fd, position, sync_file) && !close(sync_file));
	return job;
}

static int attach_new(const char *name)
{
	create_vgpu(name, DEFAULTS);
	return attach(name);
}

CASE(fence_passes_the_engine_on_while_its_process_is_stopped)
{
	int device = vgem_open(), second = attach_new("a"), ends[2];
	struct vgem_job job;
	pid_t pid;

	create_vgpu("b", SETTING(PRIORITY, 1));
	ASSERT_EQ(0, pipe(ends));
	pid = fork();
	if (!pid) {
		job = run_job(attach("b"), device, LONG_US);
		MUST(write(ends[1], &job, sizeof(job)) == sizeof(job));
		_exit(raise(SIGSTOP));
	}
	ASSERT_EQ(sizeof(job), read(ends[0], &job, sizeof(job)));
	ASSERT_EQ(pid, waitpid(pid, NULL, WUNTRACED));

	/* On a slow machine the job may be overdue by now, and then holds up nobody. */
	EXPECT_TRUE(submit(second, 100, MSEC) == ETIMEDOUT || counter("b", GPURT_COUNTER_OVERDUE));
	vgem_signal(&job);
	EXPECT_EQ(0, submit(second, 100, 60 * SECOND));
	EXPECT_TRUE(EVENTUALLY(first_context("b").state == GPURT_STATE_IDLE));
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
}

CASE(fence_is_charged_until_it_signals)
{
	int fd = attach_new("a");
	__u64 began = now_ns(), ended;
	struct vgem_job job = run_job(fd, vgem_open(), LONG_US);

	usleep(20000);
	vgem_signal(&job);
	ended = now_ns();
	usleep(20000);
	EXPECT_EQ(GPURT_STATE_IDLE, first_context("a").state);
	EXPECT_LE(20 * MSEC, counter("a", GPURT_COUNTER_COMPUTE_NS));
	EXPECT_GE(ended - began, counter("a", GPURT_COUNTER_COMPUTE_NS));
}

CASE(signalled_fence_is_charged_by_its_timestamp)
{
	struct vgem_job job = vgem_new_job(vgem_open());
	struct gpurt_fence arg = { .position = LONG_US, .fd = vgem_start(&job) };
	int fd = attach_new("a");
	__u64 began = now_ns(), ended;

	ASSERT_EQ(0, submit(fd, LONG_US, 0));
	usleep(20000);
	vgem_signal(&job);
	ended = now_ns();
	usleep(50000);
	/* Any query would bring the accounts up to date first. */
	ASSERT_EQ(0, call(fd, GPURT_IOC_FENCE, &arg));
	EXPECT_EQ(GPURT_STATE_IDLE, first_context("a").state);
	EXPECT_LE(20 * MSEC, counter("a", GPURT_COUNTER_COMPUTE_NS));
	EXPECT_TRUE(counter("a", GPURT_COUNTER_COMPUTE_NS) <= ended - began ||
		    counter("a", GPURT_COUNTER_OVERDUE));
}

CASE(fence_from_before_the_grant_completes_at_once)
{
	struct vgem_job job = vgem_new_job(vgem_open());
	struct gpurt_fence arg = { .position = LONG_US, .fd = vgem_start(&job) };
	int fd = attach_new("a");
	__u64 start, elapsed;

	vgem_signal(&job);
	start = now_ns();
	ASSERT_EQ(0, submit(fd, LONG_US, 0));
	ASSERT_EQ(0, call(fd, GPURT_IOC_FENCE, &arg));
	elapsed = now_ns() - start;
	EXPECT_EQ(GPURT_STATE_IDLE, first_context("a").state);
	/* The timer may have charged it between the two commands. */
	EXPECT_GE(elapsed, counter("a", GPURT_COUNTER_COMPUTE_NS));
}

CASE(fence_that_never_signals_holds_up_nobody)
{
	int stuck = attach_new("a"), other = attach_new("b");
	__u64 charged;

	run_job(stuck, vgem_open(), 100);
	EXPECT_EQ(0, submit(other, 100, 60 * SECOND));
	EXPECT_EQ(GPURT_STATE_OVERDUE, first_context("a").state);
	charged = counter("a", GPURT_COUNTER_COMPUTE_NS);
	EXPECT_LT(charged, counter("a", GPURT_COUNTER_COMPUTE_NS));

	/* The client may give it up. */
	EXPECT_EQ(0, complete(stuck, 100));
	EXPECT_GT(GPURT_STATE_OVERDUE, first_context("a").state);
}

CASE(fence_outlives_its_process)
{
	int device = vgem_open();
	__u64 charged;
	pid_t pid;

	create_vgpu("a", DEFAULTS);
	pid = fork();
	if (!pid) {
		run_job(attach("a"), device, LONG_US);
		_exit(0);
	}
	ASSERT_EQ(0, exit_status(pid));
	EXPECT_EQ(0, get_vgpu("a").nr_contexts);
	charged = counter("a", GPURT_COUNTER_COMPUTE_NS);
	/* That signals it. */
	close(device);
	EXPECT_EQ(charged, counter("a", GPURT_COUNTER_COMPUTE_NS));
	EXPECT_EQ(0, submit(attach("a"), 100, 60 * SECOND));
}

CASE(descriptor_that_is_no_fence_is_refused)
{
	struct vgem_job job = vgem_new_job(vgem_open());
	int fd = attach_new("a");
	int others[] = { -1, 1000, fd, eventfd(0, 0), job.dma_buf, job.device };
	unsigned int i;

	ASSERT_EQ(0, submit(fd, LONG_US, 0));
	for (i = 0; i < ARRAY_SIZE(others); i++)
		EXPECT_EQ(EINVAL, hand_in(fd, LONG_US, others[i]));
	EXPECT_LE(GPURT_STATE_RUNNING, first_context("a").state);
}

CASE(fence_refuses_bad_input)
{
	struct vgem_job job = vgem_new_job(vgem_open());
	int fd = attach_throttled("a"), sync_file = vgem_start(&job);
	const struct gpurt_fence bad[] = {
		{ .engine = GPURT_NR_ENGINES, .fd = sync_file },
		{ .lane = GPURT_LANES, .fd = sync_file },
		{ .flags = 1, .fd = sync_file },
		{ .pad = 1, .fd = sync_file },
	};
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(EINVAL, try_fence(fd, bad[i]));
	ASSERT_EQ(ETIMEDOUT, submit(fd, THROTTLED_AT + 100, 1));
	EXPECT_EQ(ERANGE, hand_in(fd, THROTTLED_AT, sync_file));
	EXPECT_EQ(ERANGE, hand_in(fd, THROTTLED_AT + 100, sync_file));
	EXPECT_EQ(ENOTCONN, hand_in(open_vgpu("a"), 1, sync_file));
	EXPECT_EQ(EOPNOTSUPP, hand_in(attach_gated("a").fd, 1, sync_file));
}

CASE(fences_are_limited_and_a_later_one_completes_the_earlier)
{
	int device = vgem_open(), fd = attach_new("a");
	struct vgem_job early = vgem_new_job(device), late;
	int sync_file = vgem_start(&early);
	__u32 position;

	late = run_job(fd, device, LONG_US);
	for (position = 1; position < GPURT_MAX_FENCES; position++)
		ASSERT_EQ(0, hand_in(fd, position, sync_file));
	EXPECT_EQ(EAGAIN, hand_in(fd, position, sync_file));

	vgem_signal(&late);
	EXPECT_EQ(GPURT_STATE_IDLE, first_context("a").state);
	ASSERT_EQ(0, submit(fd, 2 * LONG_US, 0));
	vgem_signal(&early);
	EXPECT_LE(GPURT_STATE_RUNNING, first_context("a").state);
	EXPECT_EQ(0, hand_in(fd, 2 * LONG_US, sync_file));
	EXPECT_EQ(GPURT_STATE_IDLE, first_context("a").state);
}

CASE(module_unloads_before_a_fence_signals)
{
	int fd = attach_new("a");
	struct vgem_job job = run_job(fd, vgem_open(), LONG_US);

	close(fd);
	close(control);
	ASSERT_TRUE(EVENTUALLY(!unload_module("gpurt")));
	vgem_signal(&job);
	ASSERT_EQ(0, load_module(MODULE));
}

TEST_HARNESS_MAIN
