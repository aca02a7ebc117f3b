// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The nodes under /dev/gpurt.
 *
 * devtmpfs takes a node's owner and mode when its device is added, and a module cannot change
 * them later. So each node is a device of its own, which is replaced when they change, while
 * the vGPU's directory in sysfs stays. Minors are handed out cyclically, so that a stale node
 * in some container does not lead to the next tenant's vGPU.
 *
 * No mode can stand for a cgroup. The node of a vGPU that has one is open to all, and the
 * check is made when it is opened.
 */
#include <linux/cdev.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "host.h"

#define CONTROL_MINOR	0
#define NR_MINORS	(MINORMASK + 1)

struct node_access {
	u32 uid;
	u32 gid;
	u32 mode;
};

struct node {
	struct device dev;
	struct node_access access;
};

#define to_node(device)	container_of(device, struct node, dev)

static dev_t first_devt;
static struct cdev control_cdev, vgpu_cdev;
static struct device *control_node;

/* [A] vGPUs by minor. */
static DEFINE_XARRAY_ALLOC1(minors);
static u32 next_minor;

#ifdef HAVE_CONST_DEVNODE
static char *node_devnode(const struct device *dev, umode_t *mode, kuid_t *uid, kgid_t *gid)
#else
static char *node_devnode(struct device *dev, umode_t *mode, kuid_t *uid, kgid_t *gid)
#endif
{
	const struct node_access *access = &to_node(dev)->access;
	/* If there is no path, the driver core leaves a node out, or behind, and tells nobody. */
	char *path = kstrdup(dev_name(dev), GFP_KERNEL | __GFP_NOFAIL);

	if (mode)
		*mode = access->mode;
	if (uid)
		*uid = make_kuid(&init_user_ns, access->uid);
	if (gid)
		*gid = make_kgid(&init_user_ns, access->gid);
	strreplace(path, '!', '/');
	return path;
}

static void node_release(struct device *dev)
{
	kfree(to_node(dev));
}

static const struct device_type node_type = {
	.devnode = node_devnode,
	.release = node_release,
};

static struct class node_class = {
	.name = "gpurt_node",
};

static int node_create(struct device **result, const char *name, u32 minor,
		       const struct node_access *access)
{
	struct node *node = kzalloc(sizeof(*node), GFP_KERNEL);
	int err;

	if (!node)
		return -ENOMEM;
	node->access = *access;
	device_initialize(&node->dev);
	device_set_pm_not_required(&node->dev);
	node->dev.class = &node_class;
	node->dev.type = &node_type;
	node->dev.devt = first_devt + minor;

	/* By a bare name such as "tun", udev's stock rules would open the node to everyone. */
	err = dev_set_name(&node->dev, "gpurt/%s", name) ?: device_add(&node->dev);
	if (err)
		put_device(&node->dev);
	else
		*result = &node->dev;
	return err;
}

static void node_destroy(struct device **node)
{
	if (*node)
		device_unregister(*node);
	*node = NULL;
}

/* Makes the node agree with the vGPU's settings. If that fails, there is no node. */
int gpurt_node_update(struct gpurt_kvgpu *vgpu)
{
	struct node_access access;

	lockdep_assert_held(&gpurt_lock);

	gpurt_vgpu_access(&vgpu->core, &access.uid, &access.gid, &access.mode);
	if (vgpu->core.cgroup[0])
		access.mode = 0666;
	if (vgpu->node && !memcmp(&access, &to_node(vgpu->node)->access, sizeof(access)))
		return 0;
	node_destroy(&vgpu->node);
	return node_create(&vgpu->node, vgpu->core.name, vgpu->minor, &access);
}

int gpurt_node_add(struct gpurt_kvgpu *vgpu)
{
	int err = xa_alloc_cyclic(&minors, &vgpu->minor, vgpu, XA_LIMIT(1, MINORMASK), &next_minor,
				  GFP_KERNEL);

	if (err < 0)
		return err;
	err = gpurt_node_update(vgpu);
	if (err)
		xa_erase(&minors, vgpu->minor);
	return err;
}

void gpurt_node_remove(struct gpurt_kvgpu *vgpu)
{
	lockdep_assert_held(&gpurt_lock);

	node_destroy(&vgpu->node);
	xa_erase(&minors, vgpu->minor);
}

static int check_access(const struct gpurt_vgpu *vgpu, struct file *file)
{
	struct gpurt_caller caller;
	struct node_access access;

	/* The node may have been replaced while we waited for [A], and has then lost its mode. */
	if (!vgpu->cgroup[0])
		return file_permission(file, MAY_READ);

	gpurt_describe_caller(&caller);
	gpurt_vgpu_access(vgpu, &access.uid, &access.gid, &access.mode);
	if (gpurt_vgpu_binds_cgroup(vgpu, &caller) || caller.uid == access.uid)
		return 0;
	if ((access.mode & 0060) && in_egroup_p(make_kgid(&init_user_ns, access.gid)))
		return 0;
	return capable(CAP_DAC_OVERRIDE) ? 0 : -EACCES;
}

/* Returns a new reference to the vGPU whose node @file is, or an ERR_PTR(). */
struct gpurt_kvgpu *gpurt_node_open(struct file *file)
{
	struct gpurt_kvgpu *vgpu;
	int err;

	mutex_lock(&gpurt_lock);
	vgpu = xa_load(&minors, iminor(file_inode(file)));
	err = vgpu ? check_access(&vgpu->core, file) : -ENODEV;
	if (!err)
		get_device(&vgpu->dev);
	mutex_unlock(&gpurt_lock);
	return err ? ERR_PTR(err) : vgpu;
}

static int add_cdev(struct cdev *cdev, const struct file_operations *fops, u32 minor, u32 count)
{
	cdev_init(cdev, fops);
	cdev->owner = THIS_MODULE;
	return cdev_add(cdev, first_devt + minor, count);
}

int gpurt_nodes_init(void)
{
	static const struct node_access everyone = { .mode = 0666 };
	int err;

	err = alloc_chrdev_region(&first_devt, 0, NR_MINORS, "gpurt");
	if (err)
		return err;
	err = class_register(&node_class);
	if (err)
		goto unregister_region;
	err = add_cdev(&vgpu_cdev, &gpurt_context_fops, CONTROL_MINOR + 1, NR_MINORS - 1);
	if (err)
		goto unregister_class;
	err = add_cdev(&control_cdev, &gpurt_control_fops, CONTROL_MINOR, 1);
	if (err)
		goto del_vgpu_cdev;
	err = node_create(&control_node, "control", CONTROL_MINOR, &everyone);
	if (err)
		goto del_control_cdev;
	return 0;

del_control_cdev:
	cdev_del(&control_cdev);
del_vgpu_cdev:
	cdev_del(&vgpu_cdev);
unregister_class:
	class_unregister(&node_class);
unregister_region:
	unregister_chrdev_region(first_devt, NR_MINORS);
	return err;
}

void gpurt_nodes_exit(void)
{
	node_destroy(&control_node);
	cdev_del(&control_cdev);
	cdev_del(&vgpu_cdev);
	class_unregister(&node_class);
	unregister_chrdev_region(first_devt, NR_MINORS);
}
