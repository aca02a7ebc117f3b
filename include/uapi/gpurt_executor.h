/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The ABI of executors: privileged processes that run the GPU jobs of other kernel modules.
 * It follows the rules at the top of gpurt.h, and has the command numbers from 0x80 on.
 *
 * An executor opens a vGPU's node, calls GPURT_IOC_EXECUTOR_START and maps the file's
 * GPURT_WINDOW_SIZE bytes, the window. Then it takes a job, runs it and finishes it, one at a
 * time. Taking a job puts its buffers into the window; finishing reads the results from there.
 *
 * Documentation/abi.md lists each command's errors.
 */
#ifndef _UAPI_GPURT_EXECUTOR_H
#define _UAPI_GPURT_EXECUTOR_H

#include "gpurt.h"

/* In &gpurt_info.features. gpurtd does not have it. */
#define GPURT_FEATURE_EXECUTOR	(1ULL << 7)

/* Room for a mangled name. */
#define GPURT_KERNEL_NAME_SIZE	256
#define GPURT_KERNEL_ARGS	16

#define GPURT_WINDOW_SIZE	(4U << 20)
/* As CUDA aligns allocations. Each buffer is padded with zeros to a multiple of this. */
#define GPURT_BUFFER_ALIGN	256

/**
 * struct gpurt_executor_start - make the calling process the executor of this file's vGPU
 * @flags: zero
 * @pad: zero
 *
 * It stays so, across exec too, until the file is closed, the process exits or the vGPU is
 * removed. The file is of no use to any other process, and cannot also be a context.
 */
struct gpurt_executor_start {
	__u32 flags;
	__u32 pad;
};

/* A buffer that holds input. Any other starts as zeros. */
#define GPURT_ARG_IN		(1U << 0)
/* A buffer that holds results when the job is finished. */
#define GPURT_ARG_OUT		(1U << 1)

/**
 * struct gpurt_executor_arg - one argument of a GPU kernel
 * @value: a scalar's value, or a buffer's offset in the window
 * @size: bytes in the buffer, or in the scalar: 1, 2, 4 or 8
 * @flags: GPURT_ARG_* for a buffer, whose address the kernel gets; zero for a scalar
 */
struct gpurt_executor_arg {
	__u64 value;
	__u32 size;
	__u32 flags;
};

/**
 * struct gpurt_executor_take - sleep until there is a job, unless O_NONBLOCK, and take the oldest
 * @flags: zero
 * @pad: zero
 * @id: out: the job's id
 * @kernel: out: the name of the GPU kernel
 * @grid: out: blocks in each dimension
 * @block: out: threads in each dimension
 * @shared_bytes: out: dynamic shared memory of a block
 * @nr_args: out: entries in @args
 * @args: out: the kernel's arguments, in order
 */
struct gpurt_executor_take {
	__u32 flags;
	__u32 pad;
	__u64 id;
	char kernel[GPURT_KERNEL_NAME_SIZE];
	__u32 grid[3];
	__u32 block[3];
	__u32 shared_bytes;
	__u32 nr_args;
	struct gpurt_executor_arg args[GPURT_KERNEL_ARGS];
};

/**
 * struct gpurt_executor_finish - end the job that was taken, and clear its part of the window
 * @id: the job's id
 * @error: zero; ENOENT if there is no such kernel; EINVAL if it does not take these arguments or
 *	this shape; ENOMEM; EFAULT if it faulted; or EIO
 * @flags: zero
 *
 * It succeeds even if the job has timed out meanwhile.
 */
struct gpurt_executor_finish {
	__u64 id;
	__u32 error;
	__u32 flags;
};

/* On a vGPU's node. The first is for the administrator. */
#define GPURT_IOC_EXECUTOR_START	_IOW(GPURT_IOC_TYPE, 0x80, struct gpurt_executor_start)
#define GPURT_IOC_EXECUTOR_TAKE		_IOWR(GPURT_IOC_TYPE, 0x81, struct gpurt_executor_take)
#define GPURT_IOC_EXECUTOR_FINISH	_IOW(GPURT_IOC_TYPE, 0x82, struct gpurt_executor_finish)

#endif /* _UAPI_GPURT_EXECUTOR_H */
