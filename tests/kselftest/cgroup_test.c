// SPDX-License-Identifier: GPL-2.0 OR MIT
/* vGPUs that a cgroup is bound to. */
#include <limits.h>
#include <sched.h>

#include "case.h"

#define FILE_OF_A	"/sys/class/gpurt/a/cgroup"

static int create_bound(const char *name, const char *cgroup)
{
	struct gpurt_vgpu_create arg = { .flags = GPURT_VGPU_TRANSIENT };

	strcpy(arg.name, name);
	memcpy(arg.cgroup, cgroup, strnlen(cgroup, sizeof(arg.cgroup)));
	return refused(control, GPURT_IOC_VGPU_CREATE, &arg);
}

static const char *lands_from(const char *cgroup)
{
	enter_cgroup(cgroup);
	return resolve(0, "");
}

/* A path of this length, in names of at most 199 letters. */
static char *long_path(size_t length)
{
	char *path = calloc(length + 16, 1);
	size_t i;

	for (i = 0; i < length; i++)
		path[i] = i % 200 ? 'x' : '/';
	return path;
}

CASE(nearest_cgroup_wins)
{
	ASSERT_EQ(0, create_bound("inner", "/team/job"));
	ASSERT_EQ(0, create_bound("outer", "/team"));
	EXPECT_STREQ("default.0", lands_from("/"));
	EXPECT_STREQ("outer", lands_from("/team"));
	EXPECT_STREQ("outer", lands_from("/team/other"));
	EXPECT_STREQ("inner", lands_from("/team/job"));
	EXPECT_STREQ("inner", lands_from("/team/job/step"));
	EXPECT_EQ(EACCES, try_join("outer"));

	ASSERT_EQ(0, remove_vgpu("inner"));
	EXPECT_STREQ("outer", resolve(0, ""));
}

CASE(names_match_whole)
{
	ASSERT_EQ(0, create_bound("a", "/jobs/12"));
	EXPECT_STREQ("default.0", lands_from("/jobs/123"));
	EXPECT_EQ(EACCES, open_as(ALICE, ALICE, "a"));
	EXPECT_STREQ("default.0", lands_from("/jobs/1"));
	EXPECT_STREQ("default.0", lands_from("/jobs"));
	EXPECT_STREQ("default.0", lands_from("/other/jobs/12"));
	EXPECT_STREQ("a", lands_from("/jobs/12"));
}

CASE(cgroup_may_come_later_and_again)
{
	ASSERT_EQ(ENOENT, ERRNO_OF(access("/sys/fs/cgroup/later", F_OK)));
	ASSERT_EQ(0, create_bound("a", "/later"));
	EXPECT_STREQ("a", lands_from("/later"));
	enter_cgroup("/");
	ASSERT_EQ(0, rmdir("/sys/fs/cgroup/later"));
	EXPECT_STREQ("a", lands_from("/later"));
	enter_cgroup("/");
	ASSERT_EQ(0, rmdir("/sys/fs/cgroup/later"));
}

CASE(depth_is_no_way_out)
{
	ASSERT_EQ(0, create_bound("a", long_path(200)));
	EXPECT_STREQ("a", lands_from(long_path(GPURT_CGROUP_SIZE + 1)));
	EXPECT_STREQ("a", lands_from(long_path(PATH_MAX + 100)));
	EXPECT_EQ(EACCES, try_join("default.0"));
	EXPECT_EQ(0, open_as(ALICE, ALICE, "a"));
}

CASE(longest_path_that_can_be_bound)
{
	const size_t longest = GPURT_CGROUP_SIZE - 1;

	EXPECT_EQ(EINVAL, create_bound("a", long_path(longest + 1)));
	ASSERT_EQ(0, create_bound("a", long_path(longest)));
	EXPECT_STREQ("a", lands_from(long_path(longest)));
	EXPECT_STREQ("a", lands_from(strcat(long_path(longest), "/child")));
	EXPECT_STREQ("default.0", lands_from(strcat(long_path(longest), "sibling")));
}

CASE(cgroup_comes_before_name_and_user)
{
	ASSERT_EQ(0, create_bound("a", "/job"));
	create_vgpu("hers", SETTING(USER, ALICE));
	enter_cgroup("/job");
	EXPECT_EQ(EACCES, try_join("hers"));
	become(ALICE, ALICE);
	EXPECT_STREQ("a", resolve(0, ""));
	EXPECT_STREQ("a", resolve(0, "hers"));
	EXPECT_EQ(EACCES, try_join("hers"));
	EXPECT_EQ(EACCES, try_join("default.0"));
	EXPECT_EQ(0, try_join("a"));
}

CASE(namespaces_are_no_way_out)
{
	ASSERT_EQ(0, create_bound("a", "/job"));
	ASSERT_EQ(0, create_bound("b", "/step"));
	enter_cgroup("/job");
	ASSERT_EQ(0, unshare(CLONE_NEWCGROUP));
	enter_cgroup("/job/step");
	ASSERT_STREQ("0::/step\n", read_text("/proc/self/cgroup"));
	become(ALICE, ALICE);
	ASSERT_EQ(0, unshare(CLONE_NEWUSER));
	EXPECT_STREQ("a", resolve(0, ""));
	EXPECT_EQ(EACCES, ERRNO_OF(open_vgpu("b")));
	EXPECT_EQ(EACCES, try_join("default.0"));
}

CASE(outside_the_cgroup_user_and_group_decide)
{
	ASSERT_EQ(0, create_bound("a", "/job"));
	EXPECT_EQ(EACCES, open_as(ALICE, 0, "a"));
	ASSERT_EQ(0, set_vgpu("a", SETTING(USER, ALICE)) ?: set_vgpu("a", SETTING(GROUP, STAFF)));
	EXPECT_EQ(0, open_as(ALICE, ALICE, "a"));
	EXPECT_EQ(0, open_as(BOB, STAFF, "a"));
	EXPECT_EQ(EACCES, open_as(BOB, BOB, "a"));
	enter_cgroup("/job");
	EXPECT_EQ(0, open_as(BOB, BOB, "a"));
}

/* The node was open to all while the binding lasted. */
CASE(old_node_is_no_way_in_after_unbinding)
{
	char path[64];

	ASSERT_EQ(0, create_bound("a", "/job"));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", open("/dev/gpurt/a", O_PATH));
	ASSERT_EQ(0, write_text(FILE_OF_A, "none"));
	become(BOB, BOB);
	EXPECT_EQ(EACCES, ERRNO_OF(open(path, O_RDWR)));
	EXPECT_EQ(EACCES, ERRNO_OF(open_vgpu("a")));
}

CASE(binding_in_sysfs)
{
	create_vgpu("a", DEFAULTS);
	enter_cgroup("/my job");
	EXPECT_STREQ("none\n", read_text(FILE_OF_A));
	EXPECT_EQ(0, write_text(FILE_OF_A, "/my job\n"));
	EXPECT_STREQ("/my job\n", read_text(FILE_OF_A));
	EXPECT_STREQ("a", resolve(0, ""));
	EXPECT_EQ(0, set_vgpu("a", SETTING(SHARE, 5)));
	EXPECT_EQ(EINVAL, write_text(FILE_OF_A, long_path(GPURT_CGROUP_SIZE)));
	EXPECT_STREQ("a", resolve(0, ""));

	EXPECT_EQ(0, write_text(FILE_OF_A, "none\n"));
	EXPECT_STREQ("default.0", resolve(0, ""));
	EXPECT_EQ(EPERM, write_text("/sys/class/gpurt/default.0/cgroup", "/job"));
	become(ALICE, ALICE);
	EXPECT_EQ(EACCES, write_text(FILE_OF_A, "/job"));
}

CASE(malformed_paths)
{
	static const char *const paths[] = {
		"/", "job", "/job/", "//job", "/a//b", "/.", "/a/..", "/a\nb", "/\xc3\xa9",
	};
	size_t i;

	create_vgpu("a", DEFAULTS);
	for (i = 0; i < ARRAY_SIZE(paths); i++) {
		EXPECT_EQ(EINVAL, create_bound("b", paths[i]));
		EXPECT_EQ(EINVAL, write_text(FILE_OF_A, paths[i]));
	}
	EXPECT_EQ(EINVAL, create_bound("b", "none"));
	EXPECT_EQ(0, create_bound("b", "/.../..a"));
}

TEST_HARNESS_MAIN
