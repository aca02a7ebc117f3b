// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Devices and policies. */
#include "case.h"

static struct gpurt_device_get get_device(__u32 index)
{
	struct gpurt_device_get get = { .index = index };

	MUST(!call(control, GPURT_IOC_DEVICE_GET, &get));
	return get;
}

static int set_device(struct gpurt_device_set set)
{
	return refused(control, GPURT_IOC_DEVICE_SET, &set);
}

CASE(policies_are_listed)
{
	struct gpurt_policy_get get = {};
	bool has_none = false;

	ASSERT_EQ(0, call(control, GPURT_IOC_POLICY_GET, &get));
	EXPECT_STREQ("fair", get.name);
	for (; !call(control, GPURT_IOC_POLICY_GET, &get); get.index++)
		has_none |= !strcmp(get.name, "none");
	EXPECT_TRUE(has_none);
	EXPECT_EQ(ENOENT, refused(control, GPURT_IOC_POLICY_GET, &get));

	get = (struct gpurt_policy_get){ .pad = 1 };
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_POLICY_GET, &get));
}

CASE(add_brings_a_default_vgpu)
{
	struct gpurt_device_add add = { .name = "Second GPU", .memory_bytes = 5ULL << 32 };
	struct gpurt_device_get get;
	char name[GPURT_NAME_SIZE];
	__u64 unique = now_ns();

	memcpy(add.uuid, &unique, sizeof(unique));
	ASSERT_EQ(0, call(control, GPURT_IOC_DEVICE_ADD, &add));
	ASSERT_LT(0, add.index);
	get = get_device(add.index);
	EXPECT_STREQ("Second GPU", get.name);
	EXPECT_STREQ("fair", get.policy);
	EXPECT_EQ(add.memory_bytes, get.memory_bytes);
	EXPECT_EQ(0, memcmp(add.uuid, get.uuid, GPURT_UUID_SIZE));

	snprintf(name, sizeof(name), "default.%u", add.index);
	EXPECT_EQ(add.index, get_vgpu(name).device);
	EXPECT_TRUE(node_exists(name));
	EXPECT_EQ(EEXIST, refused(control, GPURT_IOC_DEVICE_ADD, &add));
}

CASE(add_refuses_bad_input)
{
	struct gpurt_device_add bad[] = {
		{ .name = "" }, { .name = "two\nlines" }, { .name = "flagged", .flags = 1 }, {},
	};
	int i;

	memset(bad[3].name, 'x', GPURT_NAME_SIZE);
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_DEVICE_ADD, &bad[i]));
}

CASE(get_refuses_bad_input)
{
	struct gpurt_device_get absent = { .index = ~0U }, padded = { .pad = 1 };

	EXPECT_EQ(ENODEV, refused(control, GPURT_IOC_DEVICE_GET, &absent));
	EXPECT_EQ(EINVAL, refused(control, GPURT_IOC_DEVICE_GET, &padded));
}

CASE(set_and_restore)
{
	__u64 initial = get_device(0).params.value[GPURT_PARAM_SLICE];
	struct gpurt_device_set set = { .policy = "none" };

	set.params = one_value(GPURT_PARAM_SLICE, 12345);
	ASSERT_EQ(0, set_device(set));
	EXPECT_EQ(12345, get_device(0).params.value[GPURT_PARAM_SLICE]);

	set = (struct gpurt_device_set){ .params = one_value(GPURT_PARAM_SLICE, GPURT_NONE) };
	ASSERT_EQ(0, set_device(set));
	EXPECT_EQ(initial, get_device(0).params.value[GPURT_PARAM_SLICE]);
	EXPECT_EQ(0, strcmp("none", get_device(0).policy));
}

CASE(set_refuses_bad_input)
{
	struct gpurt_device_set set = { .policy = "none" };

	EXPECT_EQ(ENODEV, set_device((struct gpurt_device_set){ .index = ~0U }));
	EXPECT_EQ(EINVAL, set_device((struct gpurt_device_set){ .pad = 1 }));
	EXPECT_EQ(ENOENT, set_device((struct gpurt_device_set){ .policy = "unheard-of" }));

	set.params = one_value(GPURT_PARAM_QUANTUM, 9999);
	EXPECT_EQ(ERANGE, set_device(set));
	set.params = one_value(GPURT_PARAM_QUANTUM, 1000 * MSEC + 1);
	EXPECT_EQ(ERANGE, set_device(set));
	set.params = one_value(GPURT_NR_PARAMS, MSEC);
	EXPECT_EQ(EINVAL, set_device(set));

	set.params = one_value(GPURT_PARAM_QUANTUM, MSEC);
	memset(set.policy, 'x', sizeof(set.policy));
	EXPECT_EQ(EINVAL, set_device(set));
}

TEST_HARNESS_MAIN
