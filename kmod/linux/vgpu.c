// SPDX-License-Identifier: GPL-2.0 OR MIT
/* vGPUs. The arbiter's list holds one reference to each, and every open file another. */
#include <linux/slab.h>

#include "host.h"

static void kvgpu_release(struct device *dev)
{
	kfree(container_of(dev, struct gpurt_kvgpu, dev));
}

struct gpurt_kvgpu *gpurt_kvgpu_alloc(void)
{
	struct gpurt_kvgpu *vgpu = kzalloc(sizeof(*vgpu), GFP_KERNEL);

	if (!vgpu)
		return NULL;
	device_initialize(&vgpu->dev);
	device_set_pm_not_required(&vgpu->dev);
	vgpu->dev.class = &gpurt_class;
	vgpu->dev.groups = gpurt_vgpu_groups;
	vgpu->dev.release = kvgpu_release;
	return vgpu;
}

/* Shows it in sysfs and in /dev. Whoever opens the node waits for [A]. */
int gpurt_kvgpu_publish(struct gpurt_kvgpu *vgpu)
{
	int err = dev_set_name(&vgpu->dev, "%s", vgpu->core.name) ?: device_add(&vgpu->dev);

	if (err)
		return err;
	err = gpurt_node_add(vgpu);
	if (err)
		device_del(&vgpu->dev);
	return err;
}

void gpurt_kvgpu_unpublish(struct gpurt_kvgpu *vgpu)
{
	gpurt_node_remove(vgpu);
	device_del(&vgpu->dev);
}

int gpurt_kvgpu_create(const struct gpurt_vgpu_create *arg, struct file *file)
{
	struct gpurt_kvgpu *vgpu = gpurt_kvgpu_alloc();
	int err;

	lockdep_assert_held(&gpurt_lock);

	if (!vgpu)
		return -ENOMEM;
	err = gpurt_vgpu_init(&vgpu->core, &gpurt_arbiter, arg, gpurt_caller_uid()) ?:
	      gpurt_kvgpu_publish(vgpu);
	if (err)
		goto put;

	gpurt_kdevice_lock(vgpu->core.device);
	err = gpurt_vgpu_add(&vgpu->core);
	vgpu->removed = err;
	gpurt_kdevice_unlock(vgpu->core.device);
	if (err)
		goto unpublish;

	if (arg->flags & GPURT_VGPU_TRANSIENT)
		vgpu->keeper = file;
	return 0;

unpublish:
	gpurt_kvgpu_unpublish(vgpu);
put:
	put_device(&vgpu->dev);
	return err;
}

int gpurt_kvgpu_remove(struct gpurt_kvgpu *vgpu)
{
	int err;

	lockdep_assert_held(&gpurt_lock);

	gpurt_kdevice_lock(vgpu->core.device);
	err = gpurt_vgpu_remove(&vgpu->core);
	vgpu->removed = !err;
	gpurt_kdevice_unlock(vgpu->core.device);
	if (err)
		return err;

	gpurt_executor_stop(vgpu->executor, -ENODEV);
	gpurt_kvgpu_unpublish(vgpu);
	put_device(&vgpu->dev);
	return 0;
}

/* Removes a transient vGPU that nothing keeps any more. */
void gpurt_kvgpu_reap(struct gpurt_kvgpu *vgpu)
{
	if ((vgpu->core.flags & GPURT_VGPU_TRANSIENT) && !vgpu->keeper &&
	    !gpurt_vgpu_in_use(&vgpu->core))
		WARN_ON_ONCE(gpurt_kvgpu_remove(vgpu));
}

static int apply_settings(struct gpurt_kvgpu *vgpu, const struct gpurt_vgpu_set *arg)
{
	u64 now = gpurt_kdevice_lock(vgpu->core.device);
	int err = gpurt_vgpu_set(&vgpu->core, arg, now);

	gpurt_kdevice_run_unlock(vgpu->core.device);
	return err;
}

int gpurt_kvgpu_set(struct gpurt_kvgpu *vgpu, const struct gpurt_vgpu_set *arg)
{
	struct gpurt_vgpu_set before = { .settings.mask = arg->settings.mask };
	u32 flags = vgpu->core.flags;
	int err;

	lockdep_assert_held(&gpurt_lock);

	memcpy(before.settings.value, vgpu->core.settings, sizeof(vgpu->core.settings));
	strscpy(before.cgroup, vgpu->core.cgroup[0] ? vgpu->core.cgroup : "none",
		sizeof(before.cgroup));
	err = apply_settings(vgpu, arg);
	if (err)
		return err;
	err = gpurt_node_update(vgpu);
	if (!err)
		return 0;

	gpurt_kdevice_lock(vgpu->core.device);
	vgpu->core.flags = flags;
	gpurt_kdevice_unlock(vgpu->core.device);
	if (apply_settings(vgpu, &before) || gpurt_node_update(vgpu))
		dev_err(&vgpu->dev, "its node is gone until the next change of a setting\n");
	return err;
}

/* As the caller's user namespace sees it. */
void gpurt_kvgpu_describe(struct gpurt_kvgpu *vgpu, struct gpurt_vgpu_get *arg)
{
	u64 *user = &arg->settings.value[GPURT_SETTING_USER];
	u64 *group = &arg->settings.value[GPURT_SETTING_GROUP];

	gpurt_kdevice_lock_current(vgpu->core.device);
	gpurt_vgpu_get(&vgpu->core, arg);
	gpurt_kdevice_unlock(vgpu->core.device);

	arg->creator = gpurt_uid_for_caller(arg->creator);
	if (*user != GPURT_NONE)
		*user = gpurt_uid_for_caller(*user);
	if (*group != GPURT_NONE)
		*group = gpurt_gid_for_caller(*group);
}
