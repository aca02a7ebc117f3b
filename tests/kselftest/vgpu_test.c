// SPDX-License-Identifier: GPL-2.0 OR MIT
/* vGPUs and their nodes. */
#include "case.h"

static int create(struct gpurt_vgpu_create arg)
{
	return refused(control, GPURT_IOC_VGPU_CREATE, &arg);
}

static bool node_is(const char *path, uid_t uid, gid_t gid, mode_t mode)
{
	struct stat node;

	return !stat(path, &node) && node.st_uid == uid && node.st_gid == gid &&
	       node.st_mode == (S_IFCHR | mode);
}

CASE(lasts_until_removed)
{
	struct gpurt_vgpu_create arg = { .name = "Team_1.a-b", .settings = SETTING(SHARE, 75) };
	struct gpurt_vgpu_get get;

	ASSERT_EQ(0, create(arg));
	close(control);
	set_up();
	get = get_vgpu(arg.name);
	EXPECT_EQ(75, get.settings.value[GPURT_SETTING_SHARE]);
	EXPECT_EQ(GPURT_NONE, get.settings.value[GPURT_SETTING_CAP]);
	EXPECT_EQ(EEXIST, create(arg));

	EXPECT_EQ(0, remove_vgpu(arg.name));
	EXPECT_FALSE(node_exists(arg.name));
	EXPECT_EQ(ENOENT, refused(control, GPURT_IOC_VGPU_GET, &get));
}

CASE(create_refuses_bad_input)
{
	static const char *const names[] = { "", "control", "default.7", ".a", "a/b", "a:0" };
	struct gpurt_vgpu_create arg = {};
	int i;

	for (i = 0; i < ARRAY_SIZE(names); i++) {
		snprintf(arg.name, sizeof(arg.name), "%s", names[i]);
		EXPECT_EQ(EINVAL, create(arg));
	}
	memset(arg.name, 'x', sizeof(arg.name));
	EXPECT_EQ(EINVAL, create(arg));
	EXPECT_EQ(EINVAL, create((struct gpurt_vgpu_create){ "a", .flags = GPURT_VGPU_DEFAULT }));
	EXPECT_EQ(ENODEV, create((struct gpurt_vgpu_create){ "a", .device = ~0U }));
	EXPECT_EQ(ERANGE, create((struct gpurt_vgpu_create){ "a", .settings = SETTING(CAP, 0) }));
	EXPECT_FALSE(node_exists("a"));
}

CASE(names_that_sysfs_also_uses)
{
	char longest[GPURT_NAME_SIZE] = {};
	const char *const names[] = { "power", "uevent", "share", longest };
	int i;

	memset(longest, 'x', sizeof(longest) - 1);
	for (i = 0; i < ARRAY_SIZE(names); i++) {
		create_vgpu(names[i], DEFAULTS);
		EXPECT_TRUE(node_exists(names[i]));
	}
}

/* udev reads the "!" as "/", so its rules for other drivers' nodes do not match. */
CASE(names_that_udev_also_uses)
{
	create_vgpu("tun", DEFAULTS);
	EXPECT_TRUE(node_exists("tun"));
	EXPECT_NE(NULL, strstr(read_text("/sys/class/gpurt_node/gpurt!tun/uevent"),
			       "DEVNAME=gpurt/tun\n"));
}

CASE(set_is_all_or_nothing)
{
	const struct gpurt_values out_of_range[] = {
		SETTING(SHARE, 0), SETTING(SHARE, GPURT_MAX_SHARE + 1), SETTING(COPY_SHARE, 0),
		SETTING(CAP, 101), SETTING(PRIORITY, GPURT_MAX_PRIORITY + 1), SETTING(MEMORY, 0),
		SETTING(USER, ~0U), SETTING(GROUP, 1ULL << 32), { 3, { 50, 0 } },
	};
	struct gpurt_vgpu_set unterminated = {};
	int i;

	create_vgpu("a", DEFAULTS);
	for (i = 0; i < ARRAY_SIZE(out_of_range); i++)
		EXPECT_EQ(ERANGE, set_vgpu("a", out_of_range[i]));
	EXPECT_EQ(EINVAL, set_vgpu("a", one_value(GPURT_NR_SETTINGS, 1)));
	EXPECT_EQ(ENOENT, set_vgpu("b", SETTING(SHARE, 1)));
	EXPECT_EQ(EPERM, set_vgpu("default.0", SETTING(USER, ALICE)));
	memset(unterminated.name, 'a', GPURT_NAME_SIZE);
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_VGPU_SET, &unterminated));

	ASSERT_EQ(0, set_vgpu("a", SETTING(SHARE, 7)));
	EXPECT_EQ(7, get_vgpu("a").settings.value[GPURT_SETTING_SHARE]);
	ASSERT_EQ(0, set_vgpu("a", SETTING(SHARE, GPURT_NONE)));
	EXPECT_EQ(100, get_vgpu("a").settings.value[GPURT_SETTING_SHARE]);
}

CASE(remove_refuses_bad_input)
{
	struct gpurt_vgpu_name flagged = { "a", .flags = 1 }, padded = { "a", .pad = 1 };
	int fd;

	create_vgpu("a", DEFAULTS);
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_VGPU_REMOVE, &flagged));
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_VGPU_REMOVE, &padded));
	EXPECT_EQ(ENOENT, remove_vgpu("b"));
	EXPECT_EQ(EPERM, remove_vgpu("default.0"));
	fd = attach("a");
	EXPECT_EQ(EBUSY, remove_vgpu("a"));
	close(fd);
	EXPECT_EQ(0, remove_vgpu("a"));
}

CASE(get_walks_by_id)
{
	struct gpurt_vgpu_get get = {};

	create_vgpu("a", DEFAULTS);
	create_vgpu("b", DEFAULTS);
	get.id = get_vgpu("a").id + 1;
	ASSERT_EQ(0, call(control, GPURT_IOC_VGPU_GET, &get));
	EXPECT_STREQ("b", get.name);
	EXPECT_EQ(GPURT_VGPU_TRANSIENT, get.flags);

	get = (struct gpurt_vgpu_get){ .id = get.id + 1 };
	EXPECT_EQ(ENOENT, refused(control, GPURT_IOC_VGPU_GET, &get));
	memset(get.name, 'a', sizeof(get.name));
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_VGPU_GET, &get));
}

CASE(resolve_prefers_name_then_user)
{
	struct gpurt_vgpu_resolve unknown = { "a,nowhere" }, absent = { .device = ~0U };
	struct gpurt_vgpu_resolve padded = { .pad = 1 }, unterminated = {};

	create_vgpu("a.0", DEFAULTS);
	create_vgpu("hers", SETTING(USER, ALICE));
	EXPECT_STREQ("default.0", resolve(0, ""));
	become(ALICE, ALICE);
	EXPECT_STREQ("hers", resolve(0, ""));
	EXPECT_STREQ("a.0", resolve(0, "a"));

	memset(unterminated.wanted, 'a', sizeof(unterminated.wanted));
	EXPECT_EQ(ENOENT, refused(control, GPURT_IOC_VGPU_RESOLVE, &unknown));
	EXPECT_EQ(ENODEV, refused(control, GPURT_IOC_VGPU_RESOLVE, &absent));
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_VGPU_RESOLVE, &padded));
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_VGPU_RESOLVE, &unterminated));
}

CASE(node_follows_user_and_group)
{
	int fd;

	EXPECT_TRUE(node_is(CONTROL, 0, 0, 0666));
	EXPECT_TRUE(node_is("/dev/gpurt/default.0", 0, 0, 0666));
	create_vgpu("a", DEFAULTS);
	fd = attach("a");
	EXPECT_TRUE(node_is("/dev/gpurt/a", 0, 0, 0600));
	EXPECT_EQ(EACCES, open_as(ALICE, ALICE, "a"));

	ASSERT_EQ(0, set_vgpu("a", SETTING(USER, ALICE)));
	EXPECT_TRUE(node_is("/dev/gpurt/a", ALICE, 0, 0600));
	EXPECT_EQ(0, open_as(ALICE, ALICE, "a"));
	EXPECT_EQ(EACCES, open_as(BOB, STAFF, "a"));

	ASSERT_EQ(0, set_vgpu("a", SETTING(GROUP, STAFF)));
	EXPECT_TRUE(node_is("/dev/gpurt/a", ALICE, STAFF, 0660));
	EXPECT_EQ(0, open_as(BOB, STAFF, "a"));

	ASSERT_EQ(0, set_vgpu("a", SETTING(USER, GPURT_NONE)));
	EXPECT_EQ(EACCES, open_as(ALICE, ALICE, "a"));
	EXPECT_EQ(0, submit(fd, 100, 0));
}

CASE(stale_node_leads_nowhere)
{
	char path[64];

	create_vgpu("a", DEFAULTS);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", open("/dev/gpurt/a", O_PATH));
	ASSERT_EQ(0, remove_vgpu("a"));
	create_vgpu("a", DEFAULTS);
	EXPECT_EQ(ENODEV, ERRNO_OF(open(path, O_RDWR)));
}

CASE(transient_outlives_its_creator_while_in_use)
{
	int fd;

	create_vgpu("used", DEFAULTS);
	create_vgpu("unused", DEFAULTS);
	close(attach("unused"));
	close(open(CONTROL, O_RDWR));
	EXPECT_TRUE(node_exists("unused"));

	fd = attach("used");
	close(control);
	EXPECT_FALSE(node_exists("unused"));
	EXPECT_TRUE(node_exists("used"));
	close(fd);
	EXPECT_FALSE(node_exists("used"));
}

TEST_HARNESS_MAIN
