/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * GPU jobs for other kernel modules.
 *
 * A job is one launch of a GPU kernel, which a vGPU's executor runs: a process, scheduled and
 * charged like any tenant. That process allocates memory and takes page faults, so nothing that
 * memory reclaim waits for, such as swap or writeback, may wait for a job.
 *
 * See Documentation/kernel-clients.md.
 */
#ifndef GPURT_KJOB_H
#define GPURT_KJOB_H

#include <linux/list.h>
#include <linux/scatterlist.h>
#include <linux/workqueue.h>

#include <uapi/gpurt_executor.h>

/* Unfinished jobs of one vGPU. */
#define GPURT_KJOB_MAX_QUEUED	1024

struct gpurt_executor;

/**
 * struct gpurt_kjob_arg - an argument of the kernel: a buffer if it has @in or @out, else a scalar
 * @size: bytes in the buffer, at least one; or in the scalar: 1, 2, 4 or 8
 * @value: the scalar
 * @in: what the buffer starts with, or NULL for zeros
 * @out: where it goes if the job succeeds, or NULL; it may be @in
 * @skip: where the buffer begins in @in and @out
 *
 * The executor gets a copy of exactly these bytes, and none of the caller's pages.
 */
struct gpurt_kjob_arg {
	u32 size;
	u64 value;
	struct scatterlist *in;
	struct scatterlist *out;
	u32 skip;
};

#define GPURT_KJOB_SCALAR(type, number) \
	((struct gpurt_kjob_arg){ .size = sizeof(type), .value = (type)(number) })

/**
 * struct gpurt_kjob - a job
 * @kernel: the GPU kernel's name, shorter than GPURT_KERNEL_NAME_SIZE
 * @grid: blocks in each dimension
 * @block: threads in each dimension
 * @shared_bytes: dynamic shared memory of a block
 * @args: the kernel's arguments. The buffers, each rounded up to GPURT_BUFFER_ALIGN, may have
 *	GPURT_WINDOW_SIZE bytes together.
 * @nr_args: at most GPURT_KERNEL_ARGS
 * @timeout_ms: how long the job may wait for the executor, and then how long it may run; not zero
 * @may_backlog: queue it even past GPURT_KJOB_MAX_QUEUED; the caller bounds such jobs itself
 * @done: called exactly once, with zero or a negative errno, from a workqueue and with no lock
 *	held. It may free the job or submit it again. It may sleep, which can delay other jobs'
 *	callbacks, but must not wait for a job. Those of different jobs may run at once, and in any
 *	order.
 *
 * From submission until @done, the job and all that it points to must stay as they are.
 */
struct gpurt_kjob {
	const char *kernel;
	u32 grid[3];
	u32 block[3];
	u32 shared_bytes;
	const struct gpurt_kjob_arg *args;
	u32 nr_args;
	u32 timeout_ms;
	bool may_backlog;
	void (*done)(struct gpurt_kjob *job, int err);

	/* private: */
	struct gpurt_executor *executor;
	struct list_head node;
	struct delayed_work work;
	int result;
};

/**
 * gpurt_kjob_submit() - queue a job
 * @vgpu: the vGPU's name
 * @job: the job
 *
 * Context: Any that may take a spinlock_t. It neither sleeps nor allocates.
 * Return: Zero, and &gpurt_kjob.done will be called, perhaps before the return. Otherwise it will
 * not be: -ENXIO if no such vGPU has an executor, -ENOSPC if its queue is full, -E2BIG past
 * another limit, or -EINVAL.
 */
int gpurt_kjob_submit(const char *vgpu, struct gpurt_kjob *job);

/**
 * gpurt_kjob_barrier() - wait until the callbacks that have begun have returned
 *
 * A module calls this on its way out, once it has seen its last job done.
 *
 * Context: Process context, and not a callback.
 */
void gpurt_kjob_barrier(void);

#endif
