/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The jobs of other modules (kjob.c), the executors that run them (executor.c), and the memory
 * through which their data passes (window.c).
 *
 * An executor is a process, which may stop, die or write to its mapping at any moment. So it
 * shares only pages of its own, the window. A job's buffers are copied there when it is taken and
 * back when it is finished, by sizes that the window has no say in. Whatever the executor does,
 * a job can end at once, and the results that a client has been given do not change.
 *
 * Lock order: [A], then [E], which is &gpurt_executor.lock, then [Q], which kjob.c keeps to itself.
 */
#ifndef GPURT_LINUX_EXECUTOR_H
#define GPURT_LINUX_EXECUTOR_H

#include <linux/kref.h>

#include <gpurt/kjob.h>

#include "host.h"

/**
 * struct gpurt_window - the pages that an executor maps
 * @base: where the kernel sees them
 * @used_bytes: [E] how much the last job had
 */
struct gpurt_window {
	void *base;
	size_t used_bytes;
};

/**
 * struct gpurt_executor - a vGPU's executor
 * @ref: one for its file, and one for each job until just before its callback
 * @vgpu: its vGPU, valid until it is stopped
 * @node: [Q] among those that get jobs, until it is stopped
 * @jobs: [Q] those that are not settled, oldest first; they leave only under [E] too
 * @nr_jobs: [Q] how many there are
 * @takers: threads in GPURT_IOC_EXECUTOR_TAKE
 * @lock: [E]
 * @stopped: [A+E] why it gets no more jobs, as an errno; or zero
 * @window: the buffers of the last job that it took
 * @last_id: [E] the id of that job
 * @busy: [E] it has not finished that job
 * @taken: [E] that job, until it is settled
 */
struct gpurt_executor {
	struct kref ref;
	struct gpurt_kvgpu *vgpu;
	struct list_head node;
	struct list_head jobs;
	u32 nr_jobs;
	wait_queue_head_t takers;
	struct mutex lock; /* [E] */
	int stopped;
	struct gpurt_window window;
	u64 last_id;
	bool busy;
	struct gpurt_kjob *taken;
};

/* kjob.c. These take [Q] themselves if they need it. The last three need [E]. */
void gpurt_kjobs_open(struct gpurt_executor *executor);
struct gpurt_kjob *gpurt_kjobs_oldest(struct gpurt_executor *executor);
void gpurt_kjobs_close(struct gpurt_executor *executor, int err);
void gpurt_kjob_settle(struct gpurt_kjob *job, int result);
void gpurt_kjob_restart_timeout(struct gpurt_kjob *job);

/* window.c. The last three need [E]. */
int gpurt_window_check(const struct gpurt_kjob *job);
int gpurt_window_alloc(struct gpurt_window *window);
void gpurt_window_free(struct gpurt_window *window);
int gpurt_window_map(struct gpurt_window *window, struct vm_area_struct *vma);
void gpurt_window_fill(struct gpurt_window *window, const struct gpurt_kjob *job,
		       struct gpurt_executor_arg *described);
void gpurt_window_collect(const struct gpurt_window *window, const struct gpurt_kjob *job);
void gpurt_window_clear(struct gpurt_window *window);

#endif
