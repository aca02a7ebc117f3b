/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * gpurt.ko as a host of the core.
 *
 * Each object of the core lives inside one of the module's: a device in a gpurt_kdevice,
 * which adds the lock and the timer; a vGPU in a gpurt_kvgpu, which adds a node and a
 * directory in sysfs; and a context in the file that was opened from that node. Files pin
 * the module and their vGPU's memory. Devices stay until the module is unloaded.
 *
 * The core's lock [A] is gpurt_lock, and [D] is &gpurt_kdevice.lock. User memory is never
 * touched under either, so a tenant cannot stall others with a page fault.
 */
#ifndef GPURT_LINUX_HOST_H
#define GPURT_LINUX_HOST_H

#include <linux/cred.h>
#include <linux/device.h>
#include <linux/fs.h>
#include <linux/hrtimer.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <linux/wait.h>
#include <linux/workqueue.h>

#include <uapi/gpurt_executor.h>
#include <uapi/gpurt_shm.h>

#include "core/core.h"
#include "core/trace.h"

/**
 * struct gpurt_kdevice - a device
 * @core: the core's part
 * @dev: its directory in sysfs, and its reference count
 * @lock: [D]
 * @timer: runs the device when the core has asked for that
 * @expires_ns: [D] when @timer fires, or GPURT_NEVER
 * @rested_ns: [D] the earliest that it may
 * @trace: [D] its recent events; the ring comes and goes under [A+D]
 * @nr_tracers: [A] files that trace it
 * @notice: [D] as in &struct gpurt_device_get
 */
struct gpurt_kdevice {
	struct gpurt_device core;
	struct device dev;
	spinlock_t lock; /* [D] */
	struct hrtimer timer;
	u64 expires_ns;
	u64 rested_ns;
	struct gpurt_trace trace;
	u32 nr_tracers;
	char notice[GPURT_NOTICE_SIZE];
};

/**
 * struct gpurt_kcontrol - an open control node
 * @traced: [A] the devices that it traces
 */
struct gpurt_kcontrol {
	DECLARE_BITMAP(traced, GPURT_MAX_DEVICES);
};

/**
 * struct gpurt_kvgpu - a vGPU
 * @core: the core's part
 * @dev: its directory in sysfs, and its reference count
 * @minor: its node's number
 * @node: [A] its node
 * @keeper: [A] the file that created it, while that is open and the vGPU is transient
 * @executor: [A] what runs the jobs of other modules on it, or NULL
 * @removed: [A+D] only open files still refer to it
 */
struct gpurt_kvgpu {
	struct gpurt_vgpu core;
	struct device dev;
	u32 minor;
	struct device *node;
	struct file *keeper;
	struct gpurt_executor *executor;
	bool removed;
};

/**
 * struct gpurt_page - a context's control page
 * @control: where the kernel sees it
 * @pinned: the client's page, or NULL if the module keeps the page to itself
 * @payer: the user whose locked memory @pinned counts as, or NULL
 */
struct gpurt_page {
	struct gpurt_control *control;
	struct page *pinned;
	struct user_struct *payer;
};

/**
 * struct gpurt_kcontext - an open node of a vGPU, and from GPURT_IOC_ATTACH on a context
 * @core: the core's part, valid while @live
 * @vgpu: the vGPU
 * @live: [A+D] it is attached and has not ended
 * @pid: [A] its process; set once, by GPURT_IOC_ATTACH or GPURT_IOC_EXECUTOR_START
 * @executor: [A] what the latter has made it instead of a context, or NULL
 * @sharer: [A] its segments, from its first command about them while @live; or NULL
 * @page: its control page, valid while @live
 * @sleepers: threads in GPURT_IOC_SUBMIT
 * @listeners: threads in GPURT_IOC_ORDER
 * @nr_listeners: how many there are, since all are woken under [D]
 * @exit_wait: on the wait queue of @pid
 * @exit_work: ends the context if its process has exited
 * @fences: [D] those that it waits for, oldest first
 * @nr_fences: [D] how many there are
 * @fence_work: completes the slices of those that have signalled
 */
struct gpurt_kcontext {
	struct gpurt_context core;
	struct gpurt_kvgpu *vgpu;
	bool live;
	struct pid *pid;
	struct gpurt_executor *executor;
	struct gpurt_sharer *sharer;
	struct gpurt_page page;
	wait_queue_head_t sleepers;
	wait_queue_head_t listeners;
	atomic_t nr_listeners;
	struct wait_queue_entry exit_wait;
	struct work_struct exit_work;
	struct list_head fences;
	u32 nr_fences;
	struct work_struct fence_work;
};

#define to_kdevice(device)	container_of(device, struct gpurt_kdevice, core)
#define to_kvgpu(vgpu)		container_of(vgpu, struct gpurt_kvgpu, core)
#define to_kcontext(ctx)	container_of(ctx, struct gpurt_kcontext, core)

/* main.c */
extern struct mutex gpurt_lock;
extern struct gpurt_arbiter gpurt_arbiter;
extern struct workqueue_struct *gpurt_workqueue;

/* ioctl.c. A command may have a longer argument than these, and casts the pointer. */
union gpurt_arg {
	struct gpurt_info info;
	struct gpurt_policy_get policy_get;
	struct gpurt_device_add device_add;
	struct gpurt_device_get device_get;
	struct gpurt_device_set device_set;
	struct gpurt_vgpu_create vgpu_create;
	struct gpurt_vgpu_get vgpu_get;
	struct gpurt_vgpu_set vgpu_set;
	struct gpurt_vgpu_name vgpu_name;
	struct gpurt_vgpu_resolve vgpu_resolve;
	struct gpurt_context_get context_get;
	struct gpurt_trace_start trace_start;
	struct gpurt_attach attach;
	struct gpurt_kick kick;
	struct gpurt_submit submit;
	struct gpurt_complete complete;
	struct gpurt_fence fence;
	struct gpurt_memory memory;
	struct gpurt_job job;
	struct gpurt_report report;
	struct gpurt_order order;
	struct gpurt_request request;
	struct gpurt_executor_start executor_start;
	struct gpurt_executor_take executor_take;
	struct gpurt_executor_finish executor_finish;
	struct gpurt_shm_info shm_info;
	struct gpurt_shm_get shm_get;
	struct gpurt_shm_fill shm_fill;
	struct gpurt_shm_attach shm_attach;
	struct gpurt_shm_id shm_id;
	struct gpurt_shm_stat shm_stat;
	struct gpurt_shm_set shm_set;
};

/**
 * struct gpurt_command - an entry of a node's table, which ends with an empty one
 * @cmd: GPURT_IOC_*
 * @handler: works on a copy of the argument
 * @flags: GPURT_COMMAND_*
 */
struct gpurt_command {
	unsigned int cmd;
	int (*handler)(struct file *file, union gpurt_arg *arg);
	unsigned int flags;
};

#define GPURT_COMMAND_ADMIN	BIT(0)	/* it needs CAP_SYS_ADMIN */
#define GPURT_COMMAND_LOCKED	BIT(1)	/* it runs under [A] */

long gpurt_ioctl(const struct gpurt_command *table, struct file *file, unsigned int cmd,
		 unsigned long address);
int gpurt_ioctl_info(struct file *file, union gpurt_arg *arg);

/* control.c */
extern const struct file_operations gpurt_control_fops;

/* device.c. These need [A]. */
int gpurt_kdevice_create(struct gpurt_device_add *arg);
void gpurt_kdevice_destroy(struct gpurt_device *device);
int gpurt_kdevice_set(struct gpurt_device *device, const struct gpurt_device_set *arg);
/* Takes [D], and returns the time. */
u64 gpurt_kdevice_lock(struct gpurt_device *device);
/* Takes [D], with the counters and states brought up to date. */
void gpurt_kdevice_lock_current(struct gpurt_device *device);
void gpurt_kdevice_unlock(struct gpurt_device *device);
/* Runs the device and sets its timer first. */
void gpurt_kdevice_run_unlock(struct gpurt_device *device);

/* vgpu.c. All but the first and the last need [A]. */
struct gpurt_kvgpu *gpurt_kvgpu_alloc(void);
int gpurt_kvgpu_publish(struct gpurt_kvgpu *vgpu);
void gpurt_kvgpu_unpublish(struct gpurt_kvgpu *vgpu);
int gpurt_kvgpu_create(const struct gpurt_vgpu_create *arg, struct file *file);
int gpurt_kvgpu_set(struct gpurt_kvgpu *vgpu, const struct gpurt_vgpu_set *arg);
int gpurt_kvgpu_remove(struct gpurt_kvgpu *vgpu);
void gpurt_kvgpu_reap(struct gpurt_kvgpu *vgpu);
void gpurt_kvgpu_describe(struct gpurt_kvgpu *vgpu, struct gpurt_vgpu_get *arg);

/* node.c. Those that take a vGPU need [A]. */
int gpurt_nodes_init(void);
void gpurt_nodes_exit(void);
int gpurt_node_add(struct gpurt_kvgpu *vgpu);
int gpurt_node_update(struct gpurt_kvgpu *vgpu);
void gpurt_node_remove(struct gpurt_kvgpu *vgpu);
struct gpurt_kvgpu *gpurt_node_open(struct file *file);

/* context.c */
extern const struct file_operations gpurt_context_fops;
int gpurt_kcontext_check(const struct gpurt_kcontext *ctx);
int gpurt_kcontext_check_unclaimed(const struct gpurt_kcontext *ctx);
void gpurt_kcontext_claim(struct gpurt_kcontext *ctx);
void gpurt_kcontext_notify(struct gpurt_context *ctx, enum gpurt_engine_id engine,
			   enum gpurt_event event);

/* fence.c. These take [D] themselves. */
void gpurt_kfences_init(struct gpurt_kcontext *ctx);
int gpurt_kfence_add(struct gpurt_kcontext *ctx, const struct gpurt_fence *arg);
void gpurt_kfences_drop(struct gpurt_kcontext *ctx);

/* swap.c. The last needs [A]. */
int gpurt_ioctl_report(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_order(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_request(struct file *file, union gpurt_arg *arg);

/* task.c. All but the first two need [D]. */
void gpurt_describe_caller(struct gpurt_caller *caller);
u32 gpurt_pid_for_caller(u32 pid);
u32 gpurt_task_priority(struct gpurt_context *ctx);
bool gpurt_task_stopped(struct gpurt_context *ctx);
void gpurt_task_kill(struct gpurt_context *ctx);

/* executor.c. Starting and stopping need [A]. */
int gpurt_ioctl_executor_start(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_executor_take(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_executor_finish(struct file *file, union gpurt_arg *arg);
int gpurt_executor_mmap(struct file *file, struct vm_area_struct *vma);
void gpurt_executor_stop(struct gpurt_executor *executor, int err);
void gpurt_executor_put(struct gpurt_executor *executor);

/* shm.c. All but the first need [A]. */
void gpurt_kshm_init(void);
void gpurt_kshm_exit(void);
void gpurt_kshm_leave(struct gpurt_kcontext *ctx);
int gpurt_ioctl_shm_get(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_shm_fill(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_shm_attach(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_shm_detach(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_shm_info(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_shm_stat(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_shm_set(struct file *file, union gpurt_arg *arg);
int gpurt_ioctl_shm_remove(struct file *file, union gpurt_arg *arg);

/* kjob.c */
int gpurt_kjobs_init(void);
void gpurt_kjobs_exit(void);

/* policy.c. [D] */
void gpurt_kpolicy_failed(struct gpurt_device *device, const char *why);

/* trace.c. These need [A]. */
int gpurt_ktrace_start(struct gpurt_kcontrol *control, struct gpurt_trace_start *arg);
int gpurt_ktrace_read(struct gpurt_kcontrol *control, struct gpurt_trace_read *arg);
void gpurt_ktrace_stop(struct gpurt_kcontrol *control);

/* page.c */
int gpurt_page_alloc(struct gpurt_page *page);
int gpurt_page_pin(struct gpurt_page *page, int fd);
void gpurt_page_release(struct gpurt_page *page);

/* sysfs.c */
extern struct class gpurt_class;
extern const struct attribute_group *gpurt_device_groups[];
extern const struct attribute_group *gpurt_vgpu_groups[];
int gpurt_sysfs_init(void);
void gpurt_sysfs_exit(void);

/* The core knows users by their ids in the initial namespace. */
static inline u32 gpurt_caller_uid(void)
{
	return from_kuid(&init_user_ns, current_euid());
}

static inline u32 gpurt_uid_for_caller(u32 uid)
{
	return from_kuid_munged(current_user_ns(), make_kuid(&init_user_ns, uid));
}

static inline u32 gpurt_gid_for_caller(u32 gid)
{
	return from_kgid_munged(current_user_ns(), make_kgid(&init_user_ns, gid));
}

#endif
