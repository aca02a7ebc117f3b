// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Unloading, and the limits that only unloading undoes. */
#include <sys/resource.h>

#include "case.h"

static struct gpurt_info limits(void)
{
	struct gpurt_info info = {};

	MUST(!call(control, GPURT_IOC_INFO, &info));
	return info;
}

CASE(unloading_waits_for_the_last_file)
{
	struct gpurt_vgpu_create lasting = { .name = "lasting" };
	int fd;

	ASSERT_EQ(0, call(control, GPURT_IOC_VGPU_CREATE, &lasting));
	ASSERT_EQ(EWOULDBLOCK, unload_module("gpurt"));
	fd = attach("lasting");
	ASSERT_EQ(0, submit(fd, LONG_US, 0));
	close(control);
	ASSERT_EQ(EWOULDBLOCK, unload_module("gpurt"));

	close(fd);
	ASSERT_EQ(0, unload_module("gpurt"));
	EXPECT_EQ(ENOENT, ERRNO_OF(access("/dev/gpurt", F_OK)));
	EXPECT_EQ(ENOENT, ERRNO_OF(access("/sys/class/gpurt", F_OK)));
	ASSERT_EQ(0, load_module(MODULE));
	EXPECT_FALSE(node_exists("lasting"));
}

CASE(refused_unloading_disturbs_nothing)
{
	struct tenant tenant = attach_gated("default.0");
	__u64 before = fingerprint();

	EXPECT_EQ(EWOULDBLOCK, unload_module("gpurt"));
	EXPECT_EQ(before, fingerprint());
	arrive(tenant, COMPUTE, 0, 100);
	EXPECT_TRUE(passes(tenant, COMPUTE, 100));
}

CASE(limit_on_contexts)
{
	__u32 i, max = limits().max_contexts;
	const struct rlimit enough = { 2 * max, 2 * max };
	struct gpurt_attach arg = {};

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &enough));
	for (i = 0; i < max; i++)
		attach("default.0");
	EXPECT_EQ(ENOSPC, refused(open_vgpu("default.0"), GPURT_IOC_ATTACH, &arg));
}

CASE(limit_on_a_users_contexts)
{
	__u32 i, max = limits().max_user_contexts;
	int fd;

	create_vgpu("a", SETTING(GROUP, STAFF));
	ASSERT_EQ(0, setegid(STAFF));
	ASSERT_EQ(0, seteuid(ALICE));
	for (i = 0; i < max; i++)
		fd = attach(i % 2 ? "a" : "default.0");
	EXPECT_EQ(EUSERS, try_join("a"));
	EXPECT_EQ(EUSERS, try_join("default.0"));

	ASSERT_EQ(0, seteuid(0) ?: seteuid(BOB));
	EXPECT_EQ(0, try_join("a"));
	ASSERT_EQ(0, seteuid(0) ?: seteuid(ALICE));
	close(fd);
	EXPECT_EQ(0, try_join("a"));
}

CASE(bound_user_has_no_default_on_other_devices)
{
	add_second_device();
	create_vgpu("hers", SETTING(USER, ALICE));
	ASSERT_EQ(0, seteuid(ALICE));
	EXPECT_STREQ("ENXIO", resolve(1, ""));
	EXPECT_EQ(EACCES, try_join("default.1"));

	ASSERT_EQ(0, seteuid(0));
	ASSERT_EQ(0, write_text("/sys/class/gpurt/hers/cgroup", "/job"));
	EXPECT_EQ(0, try_join("default.1"));
	enter_cgroup("/job");
	EXPECT_STREQ("ENXIO", resolve(1, "default"));
	EXPECT_EQ(EACCES, try_join("default.1"));
	reload();
}

CASE(limits_on_devices_and_vgpus)
{
	struct gpurt_device_add add = { .name = "One of many" };
	struct gpurt_vgpu_create create = {};
	struct gpurt_info info = limits();
	__u32 i;

	for (add.uuid[1] = 1; add.index < info.max_devices - 1; add.uuid[1]++)
		ASSERT_EQ(0, call(control, GPURT_IOC_DEVICE_ADD, &add));
	EXPECT_EQ(ENOSPC, refused(control, GPURT_IOC_DEVICE_ADD, &add));

	for (i = info.max_devices; i < info.max_vgpus; i++) {
		snprintf(create.name, sizeof(create.name), "v%u", i);
		ASSERT_EQ(0, call(control, GPURT_IOC_VGPU_CREATE, &create));
	}
	create.name[0] = 'w';
	EXPECT_EQ(ENOSPC, refused(control, GPURT_IOC_VGPU_CREATE, &create));

	reload();
}

TEST_HARNESS_MAIN
