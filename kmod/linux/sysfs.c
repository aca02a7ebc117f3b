// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * /sys/class/gpurt. The files for settings, counters and parameters are made from the core's
 * tables when the module loads.
 */
#include <linux/capability.h>
#include <linux/delay.h>
#include <linux/sched/signal.h>
#include <linux/sysfs.h>

#include "host.h"

struct class gpurt_class = {
	.name = "gpurt",
};

static struct device_attribute settings[GPURT_NR_SETTINGS];
static struct device_attribute counters[GPURT_NR_COUNTERS];
static struct device_attribute params[GPURT_NR_PARAMS];

static struct gpurt_kvgpu *vgpu_of(struct device *dev)
{
	return container_of(dev, struct gpurt_kvgpu, dev);
}

static struct gpurt_device *device_of(struct device *dev)
{
	return &container_of(dev, struct gpurt_kdevice, dev)->core;
}

/*
 * Directories are removed under [A], and removal waits for their readers and writers. So
 * most make do with [D], and one that needs [A] and cannot have it leaves and tries again.
 */
static int lock_or_restart(void)
{
	if (mutex_trylock(&gpurt_lock))
		return 0;
	/* Spinning could starve a holder of lower priority. */
	usleep_range(100, 200);
	return restart_syscall();
}

static int lock_for_store(void)
{
	return capable(CAP_SYS_ADMIN) ? lock_or_restart() : -EPERM;
}

static ssize_t show_value(char *buf, u64 value)
{
	return value == GPURT_NONE ? sysfs_emit(buf, "none\n") : sysfs_emit(buf, "%llu\n", value);
}

static int parse_value(const char *buf, unsigned int index, struct gpurt_values *values)
{
	u64 *value = &values->value[index];

	values->mask = BIT_ULL(index);
	if (sysfs_streq(buf, "none")) {
		*value = GPURT_NONE;
		return 0;
	}
	return kstrtou64(buf, 10, value) ?: *value == GPURT_NONE ? -ERANGE : 0;
}

/* @field is zeroed. */
static int parse_line(const char *buf, size_t count, char *field, size_t size)
{
	size_t len = count - (buf[count - 1] == '\n');

	if (!len || len >= size || strnlen(buf, len) < len)
		return -EINVAL;
	memcpy(field, buf, len);
	return 0;
}

static ssize_t setting_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct gpurt_vgpu_get get;

	gpurt_kvgpu_describe(vgpu_of(dev), &get);
	return show_value(buf, get.settings.value[attr - settings]);
}

static ssize_t store_vgpu(struct device *dev, const struct gpurt_vgpu_set *set, size_t count)
{
	int err = lock_for_store();

	if (err)
		return err;
	err = gpurt_kvgpu_set(vgpu_of(dev), set);
	mutex_unlock(&gpurt_lock);
	return err ?: count;
}

static ssize_t setting_store(struct device *dev, struct device_attribute *attr, const char *buf,
			     size_t count)
{
	struct gpurt_vgpu_set set = {};

	return parse_value(buf, attr - settings, &set.settings) ?: store_vgpu(dev, &set, count);
}

static ssize_t cgroup_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct gpurt_vgpu_get get;

	gpurt_kvgpu_describe(vgpu_of(dev), &get);
	return sysfs_emit(buf, "%s\n", get.cgroup[0] ? get.cgroup : "none");
}

static ssize_t cgroup_store(struct device *dev, struct device_attribute *attr, const char *buf,
			    size_t count)
{
	struct gpurt_vgpu_set set = {};

	return parse_line(buf, count, set.cgroup, sizeof(set.cgroup)) ?:
	       store_vgpu(dev, &set, count);
}
static DEVICE_ATTR_RW(cgroup);

static ssize_t counter_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct gpurt_vgpu_get get;

	gpurt_kvgpu_describe(vgpu_of(dev), &get);
	return show_value(buf, get.counters.value[attr - counters]);
}

static ssize_t contexts_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct gpurt_vgpu_get get;

	gpurt_kvgpu_describe(vgpu_of(dev), &get);
	return show_value(buf, get.nr_contexts);
}
static DEVICE_ATTR_RO(contexts);

static ssize_t device_index_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return show_value(buf, vgpu_of(dev)->core.device->index);
}
static DEVICE_ATTR_RO(device_index);

static ssize_t store_device(struct device *dev, const struct gpurt_device_set *set, size_t count)
{
	int err = lock_for_store();

	if (err)
		return err;
	err = gpurt_kdevice_set(device_of(dev), set);
	mutex_unlock(&gpurt_lock);
	return err ?: count;
}

static ssize_t param_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct gpurt_device *device = device_of(dev);
	u64 value;

	gpurt_kdevice_lock(device);
	value = device->params[attr - params];
	gpurt_kdevice_unlock(device);
	return show_value(buf, value);
}

static ssize_t param_store(struct device *dev, struct device_attribute *attr, const char *buf,
			   size_t count)
{
	struct gpurt_device_set set = {};

	return parse_value(buf, attr - params, &set.params) ?: store_device(dev, &set, count);
}

static ssize_t policy_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct gpurt_device *device = device_of(dev);
	ssize_t len;

	gpurt_kdevice_lock(device);
	len = sysfs_emit(buf, "%s\n", device->policy->name);
	gpurt_kdevice_unlock(device);
	return len;
}

static ssize_t policy_store(struct device *dev, struct device_attribute *attr, const char *buf,
			    size_t count)
{
	struct gpurt_device_set set = {};
	ssize_t result;

	result = parse_line(buf, count, set.policy, sizeof(set.policy)) ?:
		 store_device(dev, &set, count);
	return result == -ENOENT ? -EINVAL : result;
}
static DEVICE_ATTR_RW(policy);

static ssize_t available_policies_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	const struct gpurt_policy *const *policy;
	int len = 0, err = lock_or_restart();

	if (err)
		return err;
	for (policy = gpurt_arbiter.policies; *policy; policy++)
		len += sysfs_emit_at(buf, len, "%s%c", (*policy)->name, policy[1] ? ' ' : '\n');
	mutex_unlock(&gpurt_lock);
	return len;
}
static DEVICE_ATTR_RO(available_policies);

static ssize_t uuid_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%pUb\n", device_of(dev)->uuid);
}
static DEVICE_ATTR_RO(uuid);

static ssize_t model_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", device_of(dev)->name);
}
static DEVICE_ATTR_RO(model);

static ssize_t memory_total_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%llu\n", device_of(dev)->memory_bytes);
}
static DEVICE_ATTR_RO(memory_total);

static struct attribute *vgpu_attrs[] = {
	&dev_attr_cgroup.attr,
	&dev_attr_contexts.attr,
	&dev_attr_device_index.attr,
	NULL
};

static struct attribute *device_attrs[] = {
	&dev_attr_available_policies.attr,
	&dev_attr_memory_total.attr,
	&dev_attr_model.attr,
	&dev_attr_policy.attr,
	&dev_attr_uuid.attr,
	NULL
};

static struct attribute *setting_attrs[GPURT_NR_SETTINGS + 1];
static struct attribute *counter_attrs[GPURT_NR_COUNTERS + 1];
static struct attribute *param_attrs[GPURT_NR_PARAMS + 1];

static const struct attribute_group vgpu_group = { .attrs = vgpu_attrs };
static const struct attribute_group setting_group = { .attrs = setting_attrs };
static const struct attribute_group counter_group = { .attrs = counter_attrs };
static const struct attribute_group device_group = { .attrs = device_attrs };
static const struct attribute_group param_group = { .attrs = param_attrs };

const struct attribute_group *gpurt_vgpu_groups[] = {
	&vgpu_group, &setting_group, &counter_group, NULL
};

const struct attribute_group *gpurt_device_groups[] = { &device_group, &param_group, NULL };

static struct attribute *stamp(struct device_attribute *attr, const struct device_attribute *model,
			       const char *name)
{
	*attr = *model;
	sysfs_attr_init(&attr->attr);
	attr->attr.name = name;
	return &attr->attr;
}

int gpurt_sysfs_init(void)
{
	static const DEVICE_ATTR_RW(setting);
	static const DEVICE_ATTR_RO(counter);
	static const DEVICE_ATTR_RW(param);
	unsigned int i;

	for (i = 0; i < GPURT_NR_SETTINGS; i++)
		setting_attrs[i] = stamp(&settings[i], &dev_attr_setting, gpurt_setting_name(i));
	for (i = 0; i < GPURT_NR_COUNTERS; i++)
		counter_attrs[i] = stamp(&counters[i], &dev_attr_counter, gpurt_counter_name(i));
	for (i = 0; i < GPURT_NR_PARAMS; i++)
		param_attrs[i] = stamp(&params[i], &dev_attr_param, gpurt_param_name(i));
	return class_register(&gpurt_class);
}

void gpurt_sysfs_exit(void)
{
	class_unregister(&gpurt_class);
}
