// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Slices that never end. */
#include <signal.h>
#include <sys/ptrace.h>

#include "case.h"

#define TIMEOUT_NS	(100 * MSEC)
#define KILLED		(128 + SIGKILL)
#define FREEZE		"/sys/fs/cgroup/cold/cgroup.freeze"

static void arm(bool kills)
{
	MUST(!set_policy("", one_value(GPURT_PARAM_WATCHDOG_KILL, kills)));
	MUST(!set_policy("", one_value(GPURT_PARAM_WATCHDOG, TIMEOUT_NS)));
}

static bool is_alive(pid_t pid)
{
	siginfo_t info = {};

	/* A tracer hears of stops here too. */
	MUST(!waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT));
	return !info.si_pid || info.si_code == CLD_TRAPPED;
}

/* A process of @uid on the new vGPU "a". This one shares its file, to submit in its name. */
static pid_t start_owner(int *fd, uid_t uid, void (*then)(void))
{
	struct gpurt_attach arg = {};
	int ready[2];
	pid_t pid;

	create_vgpu("a", DEFAULTS);
	*fd = open_vgpu("a");
	MUST(!pipe(ready));
	pid = fork();
	if (!pid) {
		MUST(!setresuid(uid, uid, 0) && !call(*fd, GPURT_IOC_ATTACH, &arg));
		if (then)
			then();
		close(ready[1]);
		for (;;)
			pause();
	}
	close(ready[1]);
	MUST(!read(ready[0], &arg, 1));
	return pid;
}

/* Hangs a slice for several timeouts, while others get their turns. */
static bool is_spared(pid_t pid, int fd)
{
	int other = attach("default.0");

	arm(true);
	MUST(!submit(fd, 100, 0));
	MUST(!submit(other, 100, 0) && !complete(other, 100));
	usleep(3 * TIMEOUT_NS / 1000);
	return !counter("a", GPURT_COUNTER_HUNG) && is_alive(pid);
}

CASE(hung_slice_is_counted_once_and_charged)
{
	int fd;
	pid_t pid = start_owner(&fd, ALICE, NULL);
	__u64 start = now_ns();
	char line[64];

	arm(false);
	new_log();
	ASSERT_EQ(0, submit(fd, 100, 0));
	/* Asking for a counter would run the device, which the timer has to do alone. */
	snprintf(line, sizeof(line), "a slice of pid %d has hung", pid);
	EXPECT_TRUE(EVENTUALLY(strstr(new_log(), line)));
	EXPECT_LE(TIMEOUT_NS, now_ns() - start);
	usleep(2 * TIMEOUT_NS / 1000);
	EXPECT_STREQ("1\n", read_text("/sys/class/gpurt/a/hung"));
	EXPECT_EQ(1, first_context("a").counters.value[GPURT_COUNTER_HUNG]);
	EXPECT_LE(3 * TIMEOUT_NS, counter("a", GPURT_COUNTER_COMPUTE_NS));

	ASSERT_EQ(0, complete(fd, 100) ?: submit(fd, 200, 0));
	EXPECT_TRUE(EVENTUALLY(counter("a", GPURT_COUNTER_HUNG) == 2));
	EXPECT_TRUE(is_alive(pid));
	arm(true);
	EXPECT_EQ(KILLED, exit_status(pid));
}

/* It is this process that submits, and it lives on. */
CASE(kill_hits_the_contexts_process_alone)
{
	int fd;
	pid_t pid = start_owner(&fd, 0, NULL);

	attach("a");
	arm(true);
	ASSERT_EQ(0, submit(fd, 100, 0));
	EXPECT_EQ(KILLED, exit_status(pid));
	EXPECT_EQ(1, counter("a", GPURT_COUNTER_HUNG));
	EXPECT_EQ(1, get_vgpu("a").nr_contexts);
}

CASE(waiting_is_not_hanging)
{
	int fd = attach_throttled("a");

	arm(true);
	EXPECT_EQ(ETIMEDOUT, submit(fd, THROTTLED_AT + 100, 3 * TIMEOUT_NS));
	EXPECT_EQ(0, counter("a", GPURT_COUNTER_HUNG));
}

CASE(stopped_process_is_spared_until_it_continues)
{
	int fd;
	pid_t pid = start_owner(&fd, 0, NULL);

	kill(pid, SIGSTOP);
	ASSERT_EQ(pid, waitpid(pid, NULL, WUNTRACED));
	EXPECT_TRUE(is_spared(pid, fd));
	kill(pid, SIGCONT);
	EXPECT_EQ(KILLED, exit_status(pid));
}

CASE(traced_process_is_spared_until_it_is_let_go)
{
	int fd;
	pid_t pid = start_owner(&fd, 0, NULL);

	ASSERT_EQ(0, ptrace(PTRACE_ATTACH, pid, NULL, NULL));
	ASSERT_EQ(pid, waitpid(pid, NULL, 0));
	EXPECT_TRUE(is_spared(pid, fd));
	EXPECT_EQ(0, ptrace(PTRACE_DETACH, pid, NULL, NULL));
	EXPECT_EQ(KILLED, exit_status(pid));
}

static void enter_cold(void)
{
	enter_cgroup("/cold");
}

CASE(frozen_process_is_spared_until_it_thaws)
{
	int fd;
	pid_t pid = start_owner(&fd, 0, enter_cold);

	ASSERT_EQ(0, write_text(FREEZE, "1"));
	EXPECT_TRUE(EVENTUALLY(strstr(read_text("/sys/fs/cgroup/cold/cgroup.events"), "frozen 1")));
	EXPECT_TRUE(is_spared(pid, fd));
	ASSERT_EQ(0, write_text(FREEZE, "0"));
	EXPECT_EQ(KILLED, exit_status(pid));
}

/* As by running a set-user-id program. */
static void turn_into_bob(void)
{
	MUST(!seteuid(0));
	become(BOB, BOB);
}

CASE(process_that_became_anothers_is_not_killed)
{
	int fd;
	pid_t pid = start_owner(&fd, ALICE, turn_into_bob);

	arm(true);
	ASSERT_EQ(0, submit(fd, 100, 0));
	EXPECT_TRUE(EVENTUALLY(counter("a", GPURT_COUNTER_HUNG)));
	/* A SIGKILL that was on its way would come first. */
	kill(pid, SIGTERM);
	EXPECT_EQ(128 + SIGTERM, exit_status(pid));
}

CASE(parameters_and_their_ranges)
{
	const char *timeout = "/sys/class/gpurt/device:0/watchdog_ns";

	EXPECT_EQ(0, first_device().params.value[GPURT_PARAM_WATCHDOG_KILL]);
	EXPECT_EQ(ERANGE, set_policy("", one_value(GPURT_PARAM_WATCHDOG, TIMEOUT_NS - 1)));
	EXPECT_EQ(ERANGE, set_policy("", one_value(GPURT_PARAM_WATCHDOG, GPURT_MAX_TIME_NS + 1)));
	EXPECT_EQ(ERANGE, set_policy("", one_value(GPURT_PARAM_WATCHDOG_KILL, 2)));
	EXPECT_EQ(0, write_text(timeout, "2000000000"));
	EXPECT_EQ(2 * SECOND, first_device().params.value[GPURT_PARAM_WATCHDOG]);
}

TEST_HARNESS_MAIN
