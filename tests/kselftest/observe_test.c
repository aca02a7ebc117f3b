// SPDX-License-Identifier: GPL-2.0 OR MIT
/* sysfs, fdinfo and tracepoints. */
#include <stdlib.h>

#include "case.h"

#define TRACE	"/sys/kernel/tracing/"

static const char *usage_of(int fd)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	return read_text(path);
}

static long long number_after(const char *text, const char *key)
{
	text = strstr(text, key);
	return text ? atoll(text + strlen(key)) : -1;
}

/* Leaves a context that has used the compute engine and holds 4096 bytes. */
static int use(const char *name)
{
	struct gpurt_memory memory = { .bytes = 4096 };
	int fd = attach(name);

	MUST(!submit(fd, LONG_US, 0) && !complete(fd, LONG_US));
	MUST(!call(fd, GPURT_IOC_MEMORY, &memory));
	return fd;
}

CASE(sysfs_settings)
{
	struct stat node;

	create_vgpu("a", SETTING(SHARE, 75));
	EXPECT_STREQ("75\n", read_text(SYSFS "a/share"));
	EXPECT_STREQ("none\n", read_text(SYSFS "a/cap"));

	EXPECT_EQ(0, write_text(SYSFS "a/cap", "30\n"));
	EXPECT_EQ(30, get_vgpu("a").settings.value[GPURT_SETTING_CAP]);
	EXPECT_EQ(ERANGE, write_text(SYSFS "a/cap", "101"));
	EXPECT_EQ(ERANGE, write_text(SYSFS "a/cap", "18446744073709551615"));
	EXPECT_EQ(EINVAL, write_text(SYSFS "a/cap", "half"));
	EXPECT_STREQ("30\n", read_text(SYSFS "a/cap"));
	EXPECT_EQ(0, write_text(SYSFS "a/share", "none\n"));
	EXPECT_STREQ("100\n", read_text(SYSFS "a/share"));

	EXPECT_EQ(0, write_text(SYSFS "a/user", "1001"));
	ASSERT_EQ(0, stat("/dev/gpurt/a", &node));
	EXPECT_EQ(ALICE, node.st_uid);

	ASSERT_EQ(0, remove_vgpu("a"));
	EXPECT_EQ(ENOENT, ERRNO_OF(access(SYSFS "a", F_OK)));
}

CASE(sysfs_counters)
{
	create_vgpu("a", DEFAULTS);
	use("a");
	EXPECT_LT(0, counter("a", GPURT_COUNTER_COMPUTE_NS));
	EXPECT_EQ(counter("a", GPURT_COUNTER_COMPUTE_NS), atoll(read_text(SYSFS "a/gpu_time_ns")));
	EXPECT_STREQ("0\n", read_text(SYSFS "a/copy_time_ns"));
	EXPECT_STREQ("4096\n", read_text(SYSFS "a/memory_used"));
	EXPECT_STREQ("1\n", read_text(SYSFS "a/grants"));
	EXPECT_STREQ("1\n", read_text(SYSFS "a/contexts"));
	EXPECT_STREQ("0\n", read_text(SYSFS "a/device_index"));
	EXPECT_EQ(EACCES, write_text(SYSFS "a/grants", "0"));
}

CASE(sysfs_device)
{
	struct gpurt_device_get get = {};

	EXPECT_STREQ("Test GPU\n", read_text(DEVICE "model"));
	EXPECT_STREQ("01234567-0000-0000-0000-0000000000ef\n", read_text(DEVICE "uuid"));
	EXPECT_STREQ("1073741824\n", read_text(DEVICE "memory_total"));
	EXPECT_TRUE(strstr(read_text(DEVICE "available_policies"), "fair "));

	EXPECT_EQ(0, write_text(DEVICE "policy", "none\n"));
	EXPECT_EQ(EINVAL, write_text(DEVICE "policy", "unheard-of"));
	EXPECT_EQ(0, write_text(DEVICE "quantum_ns", "123456"));
	EXPECT_EQ(ERANGE, write_text(DEVICE "quantum_ns", "1"));
	EXPECT_STREQ("none\n", read_text(DEVICE "policy"));
	EXPECT_STREQ("123456\n", read_text(DEVICE "quantum_ns"));
	ASSERT_EQ(0, call(control, GPURT_IOC_DEVICE_GET, &get));
	EXPECT_STREQ("none", get.policy);
	EXPECT_EQ(123456, get.params.value[GPURT_PARAM_QUANTUM]);
}

CASE(sysfs_is_read_only_for_users)
{
	int fd;

	create_vgpu("a", SETTING(USER, ALICE));
	fd = open(SYSFS "a/share", O_WRONLY);
	become(ALICE, ALICE);
	EXPECT_EQ(EACCES, write_text(SYSFS "a/share", "1"));
	EXPECT_EQ(EPERM, ERRNO_OF(write(fd, "1", 1)));
	EXPECT_STREQ("100\n", read_text(SYSFS "a/share"));
}

CASE(sysfs_write_races_with_removal)
{
	pid_t pid = fork();
	int i;

	while (!pid) {
		write_text(SYSFS "a/user", "1001");
		write_text(SYSFS "a/user", "none");
	}
	for (i = 0; i < 50; i++) {
		create_vgpu("a", DEFAULTS);
		EXPECT_EQ(0, remove_vgpu("a"));
		EXPECT_FALSE(node_exists("a"));
	}
	kill(pid, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, exit_status(pid));
}

CASE(fdinfo_shows_usage)
{
	const char *text;

	create_vgpu("a", DEFAULTS);
	text = usage_of(open_vgpu("a"));
	EXPECT_TRUE(strstr(text, "drm-driver:\tgpurt\ngpurt-vgpu:\ta\n"));
	EXPECT_FALSE(strstr(text, "drm-client-id"));

	text = usage_of(use("a"));
	EXPECT_EQ(first_context("a").id, number_after(text, "drm-client-id:"));
	EXPECT_EQ(counter("a", GPURT_COUNTER_COMPUTE_NS),
		  number_after(text, "drm-engine-compute:"));
	EXPECT_TRUE(strstr(text, "drm-engine-copy:\t0 ns\n"));
	EXPECT_TRUE(strstr(text, "drm-total-memory:\t4096\n"));
	EXPECT_TRUE(strstr(text, "gpurt-state:\tidle\n"));
}

CASE(tracepoints_tell_the_story)
{
	static const char *const story[] = { "arrive", "grant", "pass", "overdue", "done" };
	const char *text;
	char line[128];
	int fd, i;

	create_vgpu("a", DEFAULTS);
	create_vgpu("high", SETTING(PRIORITY, 1));
	fd = attach("a");
	ASSERT_EQ(0, write_text(TRACE "trace", "\n"));
	ASSERT_EQ(0, write_text(TRACE "events/gpurt/enable", "1"));
	EXPECT_EQ(0, submit(fd, 100, 0));
	EXPECT_TRUE(EVENTUALLY(counter("a", GPURT_COUNTER_OVERDUE)));
	EXPECT_EQ(0, submit(attach("high"), 100, 0));
	EXPECT_EQ(0, complete(fd, 100));
	ASSERT_EQ(0, write_text(TRACE "events/gpurt/enable", "0"));

	text = read_text(TRACE "trace");
	EXPECT_TRUE(strstr(text, "gpurt_preempt: device=0 engine=compute vgpu=a "));
	for (i = 0; i < ARRAY_SIZE(story); i++) {
		snprintf(line, sizeof(line),
			 "gpurt_%s: device=0 engine=compute vgpu=a context=%llu tgid=%d\n",
			 story[i], first_context("a").id, getpid());
		text = strstr(text, line);
		ASSERT_TRUE(text)
			TH_LOG("missing: %s", line);
	}
}

TEST_HARNESS_MAIN
