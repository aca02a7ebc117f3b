// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Segments of shared device memory. Each holds its driver's file, and its creator's IPC namespace,
 * whose number would otherwise go to the next container. Segments do not pin the module.
 */
#include <linux/fcntl.h>
#include <linux/file.h>
#include <linux/ipc_namespace.h>
#include <linux/nsproxy.h>
#include <linux/proc_ns.h>
#include <linux/random.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>

#include "core/shm.h"
#include "host.h"

/**
 * struct gpurt_ksegment - a segment
 * @core: the core's part
 * @ipc_ns: a reference, or NULL in a kernel without IPC namespaces
 * @memory: [A] a reference, or NULL while it is empty
 */
struct gpurt_ksegment {
	struct gpurt_segment core;
	struct ns_common *ipc_ns;
	struct file *memory;
};

#define to_ksegment(segment)	container_of(segment, struct gpurt_ksegment, core)

static struct gpurt_shm shm; /* [A] */

static struct ns_common *current_ipc_ns(void)
{
	return IS_ENABLED(CONFIG_IPC_NS) ? &current->nsproxy->ipc_ns->ns : NULL;
}

static bool in_group(const struct gpurt_shm_caller *caller, u32 gid)
{
	return in_egroup_p(make_kgid(&init_user_ns, gid));
}

static struct gpurt_shm_caller describe_caller(void)
{
	struct ns_common *ns = current_ipc_ns();

	return (struct gpurt_shm_caller){
		.pid = task_tgid_nr(current),
		.uid = gpurt_caller_uid(),
		.gid = from_kgid(&init_user_ns, current_egid()),
		/* Most callers need no privilege, so lacking it is nothing to audit. */
		.administers = ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN),
		.ipc_space = ns ? ns->inum : 0,
		.time = ktime_get_real_seconds(),
		.in_group = in_group,
	};
}

static void release_ended(void)
{
	struct gpurt_segment *ended;

	lockdep_assert_held(&gpurt_lock);

	while ((ended = gpurt_shm_ended(&shm))) {
		struct gpurt_ksegment *segment = to_ksegment(ended);
		struct gpurt_device *device = ended->vgpu->device;

		gpurt_kdevice_lock(device);
		gpurt_segment_release(ended);
		gpurt_kdevice_run_unlock(device);

		/* The driver's own release runs later, outside our locks. */
		if (segment->memory)
			fput(segment->memory);
		if (segment->ipc_ns)
			segment->ipc_ns->ops->put(segment->ipc_ns);
		kfree(segment);
	}
}

/* A context becomes a sharer with its first command here. Returns an ERR_PTR() if it is none. */
static struct gpurt_sharer *sharer_of(struct file *file)
{
	struct gpurt_kcontext *ctx = file->private_data;
	int err = gpurt_kcontext_check(ctx);

	lockdep_assert_held(&gpurt_lock);

	if (err)
		return ERR_PTR(err);
	if (!ctx->sharer) {
		ctx->sharer = kvzalloc(sizeof(*ctx->sharer), GFP_KERNEL_ACCOUNT);
		if (!ctx->sharer)
			return ERR_PTR(-ENOMEM);
		ctx->sharer->ctx = &ctx->core;
	}
	return ctx->sharer;
}

int gpurt_ioctl_shm_get(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_shm_caller caller = describe_caller();
	struct gpurt_sharer *sharer = sharer_of(file);
	struct ns_common *ns = current_ipc_ns();
	struct gpurt_ksegment *spare;
	int err;

	if (IS_ERR(sharer))
		return PTR_ERR(sharer);
	spare = kzalloc(sizeof(*spare), GFP_KERNEL_ACCOUNT);
	if (!spare)
		return -ENOMEM;
	err = gpurt_shm_get(&shm, sharer, &arg->shm_get, &caller, &spare->core);
	if (err || !arg->shm_get.made)
		kfree(spare);
	else if (ns)
		spare->ipc_ns = ns->ops->get(current);
	return err;
}

static bool is_device_memory(struct file *file, u64 bytes)
{
	const unsigned int fixed = F_SEAL_SHRINK | F_SEAL_GROW;
	struct inode *inode = file_inode(file);

	if (S_ISCHR(inode->i_mode))
		return inode->i_rdev == MKDEV(GPURT_NVIDIACTL_MAJOR, GPURT_NVIDIACTL_MINOR);
	if (!S_ISREG(inode->i_mode) || !shmem_mapping(inode->i_mapping))
		return false;
	/* Seals are never taken off, so the size that is read after them holds. */
	return (READ_ONCE(SHMEM_I(inode)->seals) & fixed) == fixed &&
	       (u64)i_size_read(inode) - bytes < GPURT_MEMFD_SLACK;
}

static int fill(struct gpurt_segment *segment, const struct gpurt_shm_fill *arg,
		struct file *memory)
{
	int err;

	if (!is_device_memory(memory, arg->bytes))
		return -EMEDIUMTYPE;
	gpurt_kdevice_lock(segment->vgpu->device);
	err = gpurt_segment_fill(segment, arg);
	gpurt_kdevice_unlock(segment->vgpu->device);
	if (!err)
		to_ksegment(segment)->memory = get_file(memory);
	return err;
}

int gpurt_ioctl_shm_fill(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_sharer *sharer = sharer_of(file);
	struct gpurt_segment *segment;
	struct file *memory;
	int err;

	err = PTR_ERR_OR_ZERO(sharer) ?:
	      gpurt_shm_select_empty(&shm, sharer, &arg->shm_fill, &segment);
	if (err)
		return err;
	memory = fget(arg->shm_fill.fd);
	if (!memory)
		return -EBADF;
	err = fill(segment, &arg->shm_fill, memory);
	fput(memory);
	return err;
}

int gpurt_ioctl_shm_attach(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_shm_caller caller = describe_caller();
	struct gpurt_sharer *sharer = sharer_of(file);
	struct gpurt_segment *segment;
	int fd, err;

	fd = PTR_ERR_OR_ZERO(sharer) ?: get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0)
		return fd;
	err = gpurt_shm_attach(&shm, sharer, &arg->shm_attach, &caller, &segment);
	if (err) {
		put_unused_fd(fd);
		return err;
	}
	fd_install(fd, get_file(to_ksegment(segment)->memory));
	arg->shm_attach.fd = fd;
	return 0;
}

int gpurt_ioctl_shm_detach(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_shm_caller caller = describe_caller();
	struct gpurt_sharer *sharer = sharer_of(file);
	int err = PTR_ERR_OR_ZERO(sharer) ?: gpurt_shm_detach(&shm, sharer, &arg->shm_id, &caller);

	release_ended();
	return err;
}

int gpurt_ioctl_shm_info(struct file *file, union gpurt_arg *arg)
{
	gpurt_shm_info(&shm, &arg->shm_info);
	return 0;
}

int gpurt_ioctl_shm_stat(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_shm_caller caller = describe_caller();
	struct gpurt_shm_stat *stat = &arg->shm_stat;
	int err = gpurt_shm_stat(&shm, stat, &caller);

	if (err)
		return err;
	stat->uid = gpurt_uid_for_caller(stat->uid);
	stat->gid = gpurt_gid_for_caller(stat->gid);
	stat->creator_uid = gpurt_uid_for_caller(stat->creator_uid);
	stat->creator_gid = gpurt_gid_for_caller(stat->creator_gid);
	stat->creator_pid = gpurt_pid_for_caller(stat->creator_pid);
	stat->last_pid = gpurt_pid_for_caller(stat->last_pid);
	return 0;
}

int gpurt_ioctl_shm_set(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_shm_caller caller = describe_caller();
	struct gpurt_shm_set *set = &arg->shm_set;

	/* An id that the caller's namespace does not map becomes -1, which the core refuses. */
	set->uid = from_kuid(&init_user_ns, make_kuid(current_user_ns(), set->uid));
	set->gid = from_kgid(&init_user_ns, make_kgid(current_user_ns(), set->gid));
	return gpurt_shm_set(&shm, set, &caller);
}

int gpurt_ioctl_shm_remove(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_shm_caller caller = describe_caller();
	struct gpurt_vgpu *vgpu;
	int err = gpurt_shm_remove(&shm, &arg->shm_id, &caller, &vgpu);

	if (err)
		return err;
	release_ended();
	gpurt_kvgpu_reap(to_kvgpu(vgpu));
	return 0;
}

void gpurt_kshm_leave(struct gpurt_kcontext *ctx)
{
	if (!ctx->sharer)
		return;
	gpurt_shm_leave(&shm, ctx->sharer, ktime_get_real_seconds());
	release_ended();
	kvfree(ctx->sharer);
	ctx->sharer = NULL;
}

void gpurt_kshm_init(void)
{
	gpurt_shm_init(&shm, get_random_u32());
}

/* There is no context, and so no attachment. */
void gpurt_kshm_exit(void)
{
	gpurt_shm_clear(&shm);
	release_ended();
}
