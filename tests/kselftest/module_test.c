// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Unloading, and the limits that only unloading undoes. */
#include <sys/resource.h>
#include <sys/syscall.h>

#include "case.h"

/* Where tools/vm/run leaves it. */
#define MODULE	"/run/gpurt.ko"

static int unload(void)
{
	return ERRNO_OF(syscall(SYS_delete_module, "gpurt", O_NONBLOCK));
}

static void load(void)
{
	MUST(!syscall(SYS_finit_module, open(MODULE, O_RDONLY), "", 0));
}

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
	ASSERT_EQ(EWOULDBLOCK, unload());
	fd = attach("lasting");
	ASSERT_EQ(0, submit(fd, LONG_US, 0));
	close(control);
	ASSERT_EQ(EWOULDBLOCK, unload());

	close(fd);
	ASSERT_EQ(0, unload());
	EXPECT_EQ(ENOENT, ERRNO_OF(access("/dev/gpurt", F_OK)));
	EXPECT_EQ(ENOENT, ERRNO_OF(access("/sys/class/gpurt", F_OK)));
	load();
	EXPECT_FALSE(node_exists("lasting"));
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

	close(control);
	ASSERT_EQ(0, unload());
	load();
}

TEST_HARNESS_MAIN
