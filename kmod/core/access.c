// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Where a process lands, and where it may not.
 *
 * Its vGPUs are the first of these that exist on any device: those of the nearest bound
 * cgroup around it, those that it names, those of its user, and the default ones. So whoever
 * is bound on one device does not get a share of the others for free.
 *
 * Cgroups are known by path, not by identity. A binding can then be made before its cgroup
 * is, and holds when a service or a session makes that anew.
 */
#include "internal.h"

static bool valid_component(const char *name, size_t len)
{
	size_t i;

	for (i = 0; i < len; i++)
		if (name[i] < ' ' || name[i] > '~')
			return false;
	return len > 2 || strncmp(name, "..", len) != 0;
}

/* @path is an array from an argument, and may be empty. */
bool gpurt_cgroup_valid(const char *path)
{
	if (!gpurt_terminated(path, GPURT_CGROUP_SIZE))
		return false;
	while (*path == '/') {
		size_t len = strcspn(++path, "/");

		if (!valid_component(path, len))
			return false;
		path += len;
	}
	return !*path;
}

/* The length of the path of the nearest bound cgroup around @caller, or zero. */
static size_t binding_length(const struct gpurt_arbiter *arb, const struct gpurt_caller *caller)
{
	struct gpurt_vgpu *vgpu;
	size_t longest = 0;

	list_for_each_entry(vgpu, &arb->vgpus, arbiter_node) {
		size_t len = strlen(vgpu->cgroup);

		if (len > longest && !strncmp(vgpu->cgroup, caller->cgroup, len) &&
		    (!caller->cgroup[len] || caller->cgroup[len] == '/'))
			longest = len;
	}
	return longest;
}

/* The oldest vGPU of @dev whose cgroup is the first @len bytes of @path. */
static struct gpurt_vgpu *of_cgroup(const struct gpurt_device *dev, const char *path, size_t len)
{
	struct gpurt_vgpu *vgpu;

	list_for_each_entry(vgpu, &dev->vgpus, device_node)
		if (!strncmp(vgpu->cgroup, path, len) && !vgpu->cgroup[len])
			return vgpu;
	return NULL;
}

bool gpurt_vgpu_binds_cgroup(const struct gpurt_vgpu *vgpu, const struct gpurt_caller *caller)
{
	size_t len = binding_length(vgpu->device->arbiter, caller);

	return len && of_cgroup(vgpu->device, caller->cgroup, len) == vgpu;
}

/* The oldest vGPU of @dev that is bound to @uid; or its default, if none is on any device. */
static struct gpurt_vgpu *of_user(const struct gpurt_device *dev, u32 uid)
{
	struct gpurt_vgpu *vgpu, *fallback = gpurt_default_vgpu(dev);

	list_for_each_entry(vgpu, &dev->arbiter->vgpus, arbiter_node) {
		if (vgpu->settings[GPURT_SETTING_USER] != uid)
			continue;
		if (vgpu->device == dev)
			return vgpu;
		fallback = NULL;
	}
	return fallback;
}

/* Whether the first @len bytes of @name stand for @vgpu: as its name, or as its family's. */
static bool stands_for(const char *name, size_t len, const struct gpurt_vgpu *vgpu)
{
	char suffix[12];

	if (strncmp(vgpu->name, name, len) != 0)
		return false;
	snprintf(suffix, sizeof(suffix), ".%u", vgpu->device->index);
	return !vgpu->name[len] || !strcmp(vgpu->name + len, suffix);
}

/* Sets @found to the first of @names that is on @dev, if any is. ENOENT if one is nowhere. */
static int of_names(const struct gpurt_device *dev, const char *names, struct gpurt_vgpu **found)
{
	struct gpurt_vgpu *vgpu;

	while (*names) {
		size_t len = strcspn(names, ",");
		bool known = false;

		list_for_each_entry(vgpu, &dev->arbiter->vgpus, arbiter_node) {
			if (!stands_for(names, len, vgpu))
				continue;
			known = true;
			if (!*found && vgpu->device == dev)
				*found = vgpu;
		}
		if (!known)
			return -ENOENT;
		names += len + !!names[len];
	}
	return 0;
}

int gpurt_vgpu_resolve(const struct gpurt_arbiter *arb, struct gpurt_vgpu_resolve *arg,
		       const struct gpurt_caller *caller)
{
	size_t len = binding_length(arb, caller);
	struct gpurt_vgpu *found = NULL;
	struct gpurt_device *dev;
	int err;

	if (arg->pad || !gpurt_terminated(arg->wanted, sizeof(arg->wanted)))
		return -EINVAL;
	err = gpurt_device_find(arb, arg->device, &dev);
	if (err)
		return err;

	if (len)
		found = of_cgroup(dev, caller->cgroup, len);
	else if (arg->wanted[0])
		err = of_names(dev, arg->wanted, &found);
	else
		found = of_user(dev, caller->uid);
	if (err || !found)
		return err ?: -ENXIO;
	gpurt_copy_name(arg->name, found->name);
	return 0;
}

/* No user takes more than is left, so the next one always finds room. */
static bool has_enough(const struct gpurt_device *dev, u32 uid)
{
	struct gpurt_context *ctx;
	u32 held = 0;

	list_for_each_entry(ctx, &dev->contexts, device_node)
		held += ctx->uid == uid;
	return held >= GPURT_MAX_USER_CONTEXTS ||
	       held >= dev->arbiter->max_contexts - dev->nr_contexts;
}

/* For a caller that the host has allowed to open @vgpu. That is no way out of a binding. */
int gpurt_vgpu_check_join(const struct gpurt_vgpu *vgpu, const struct gpurt_caller *caller)
{
	const struct gpurt_device *dev = vgpu->device;
	size_t len = binding_length(dev->arbiter, caller);

	if (len && of_cgroup(dev, caller->cgroup, len) != vgpu)
		return -EACCES;
	if ((vgpu->flags & GPURT_VGPU_DEFAULT) && of_user(dev, caller->uid) != vgpu)
		return -EACCES;
	if (dev->nr_contexts == dev->arbiter->max_contexts)
		return -ENOSPC;
	return caller->uid && has_enough(dev, caller->uid) ? -EUSERS : 0;
}

void gpurt_vgpu_access(const struct gpurt_vgpu *vgpu, u32 *uid, u32 *gid, u32 *mode)
{
	u64 user = vgpu->settings[GPURT_SETTING_USER], group = vgpu->settings[GPURT_SETTING_GROUP];

	*uid = user == GPURT_NONE ? vgpu->creator : user;
	*gid = group == GPURT_NONE ? 0 : group;
	if (vgpu->flags & GPURT_VGPU_DEFAULT)
		*mode = 0666;
	else
		*mode = group == GPURT_NONE ? 0600 : 0660;
}
