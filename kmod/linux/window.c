// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An executor's window. A job's buffers follow each other from its start. */
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "executor.h"

static bool is_buffer(const struct gpurt_kjob_arg *arg)
{
	return arg->in || arg->out;
}

static size_t room_for(const struct gpurt_kjob_arg *arg)
{
	return is_buffer(arg) ? ALIGN(arg->size, GPURT_BUFFER_ALIGN) : 0;
}

/* Negative if @list is too short. */
static int nr_entries(struct scatterlist *list, const struct gpurt_kjob_arg *arg)
{
	return list ? sg_nents_for_len(list, (u64)arg->skip + arg->size) : 0;
}

static int check_arg(const struct gpurt_kjob_arg *arg)
{
	if (!is_buffer(arg))
		return is_power_of_2(arg->size) && arg->size <= sizeof(arg->value) ? 0 : -EINVAL;
	if (arg->size > GPURT_WINDOW_SIZE)
		return -E2BIG;
	if (!arg->size || nr_entries(arg->in, arg) < 0 || nr_entries(arg->out, arg) < 0)
		return -EINVAL;
	return 0;
}

/* Whether a window can take the job's arguments, as an errno. */
int gpurt_window_check(const struct gpurt_kjob *job)
{
	size_t bytes = 0;
	u32 i;

	if (job->nr_args > GPURT_KERNEL_ARGS)
		return -E2BIG;
	for (i = 0; i < job->nr_args; i++) {
		int err = check_arg(&job->args[i]);

		if (err)
			return err;
		bytes += room_for(&job->args[i]);
	}
	return bytes > GPURT_WINDOW_SIZE ? -E2BIG : 0;
}

int gpurt_window_alloc(struct gpurt_window *window)
{
	*window = (struct gpurt_window){ .base = vmalloc_user(GPURT_WINDOW_SIZE) };
	return window->base ? 0 : -ENOMEM;
}

/* Pages that the process has pinned outlive this. */
void gpurt_window_free(struct gpurt_window *window)
{
	/* An executor may have gone on writing results after it was stopped. */
	gpurt_window_clear(window);
	vfree(window->base);
}

int gpurt_window_map(struct gpurt_window *window, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	/* Jobs hold secrets, which a forked child has no business with. */
#ifdef HAVE_VM_FLAGS_SET
	vm_flags_set(vma, VM_DONTCOPY);
#else
	vma->vm_flags |= VM_DONTCOPY;
#endif
	return remap_vmalloc_range(vma, window->base, vma->vm_pgoff);
}

static void fill_buffer(void *buffer, const struct gpurt_kjob_arg *arg)
{
	size_t filled = 0;

	if (arg->in)
		filled = sg_pcopy_to_buffer(arg->in, nr_entries(arg->in, arg), buffer, arg->size,
					    arg->skip);
	/* The executor may have left anything here. */
	memset(buffer + filled, 0, room_for(arg) - filled);
}

/* Copies the job's inputs in, and describes each of its arguments for the executor. */
void gpurt_window_fill(struct gpurt_window *window, const struct gpurt_kjob *job,
		       struct gpurt_executor_arg *described)
{
	size_t offset = 0;
	u32 i;

	for (i = 0; i < job->nr_args; i++) {
		const struct gpurt_kjob_arg *arg = &job->args[i];

		described[i] = (struct gpurt_executor_arg){
			.value = is_buffer(arg) ? offset : arg->value,
			.size = arg->size,
			.flags = (arg->in ? GPURT_ARG_IN : 0) | (arg->out ? GPURT_ARG_OUT : 0),
		};
		if (is_buffer(arg))
			fill_buffer(window->base + offset, arg);
		offset += room_for(arg);
	}
	window->used_bytes = offset;
}

/* Copies the job's outputs out. */
void gpurt_window_collect(const struct gpurt_window *window, const struct gpurt_kjob *job)
{
	size_t offset = 0;
	u32 i;

	for (i = 0; i < job->nr_args; i++) {
		const struct gpurt_kjob_arg *arg = &job->args[i];

		if (arg->out)
			sg_pcopy_from_buffer(arg->out, nr_entries(arg->out, arg),
					     window->base + offset, arg->size, arg->skip);
		offset += room_for(arg);
	}
}

void gpurt_window_clear(struct gpurt_window *window)
{
	memzero_explicit(window->base, window->used_bytes);
}
