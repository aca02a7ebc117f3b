// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An executor's life, and its commands on a vGPU's node. */
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "executor.h"

static struct gpurt_executor *executor_alloc(struct gpurt_kvgpu *vgpu)
{
	struct gpurt_executor *executor = kzalloc(sizeof(*executor), GFP_KERNEL_ACCOUNT);

	if (!executor || gpurt_window_alloc(&executor->window)) {
		kfree(executor);
		return NULL;
	}
	kref_init(&executor->ref);
	executor->vgpu = vgpu;
	init_waitqueue_head(&executor->takers);
	mutex_init(&executor->lock);
	return executor;
}

static void executor_release(struct kref *ref)
{
	struct gpurt_executor *executor = container_of(ref, struct gpurt_executor, ref);

	gpurt_window_free(&executor->window);
	mutex_destroy(&executor->lock);
	kfree(executor);
}

void gpurt_executor_put(struct gpurt_executor *executor)
{
	if (executor)
		kref_put(&executor->ref, executor_release);
}

int gpurt_ioctl_executor_start(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_kcontext *ctx = file->private_data;
	struct gpurt_executor *executor;
	int err = gpurt_kcontext_check_unclaimed(ctx);

	if (err)
		return err;
	if (arg->executor_start.flags || arg->executor_start.pad)
		return -EINVAL;
	if (ctx->vgpu->executor)
		return -EBUSY;
	executor = executor_alloc(ctx->vgpu);
	if (!executor)
		return -ENOMEM;

	ctx->vgpu->executor = executor;
	gpurt_kjobs_open(executor);
	gpurt_kcontext_claim(ctx);
	/* Pairs with callers_executor(), which runs without [A]. */
	smp_store_release(&ctx->executor, executor);
	return 0;
}

/* Fails its jobs with @err. It may be NULL, or stopped already. */
void gpurt_executor_stop(struct gpurt_executor *executor, int err)
{
	lockdep_assert_held(&gpurt_lock);

	if (!executor || executor->stopped)
		return;
	executor->vgpu->executor = NULL;

	mutex_lock(&executor->lock);
	WRITE_ONCE(executor->stopped, err);
	gpurt_kjobs_close(executor, err);
	mutex_unlock(&executor->lock);
	wake_up_interruptible_all(&executor->takers);
}

/* The file may have reached a process that lacks the privilege. Returns an ERR_PTR() then. */
static struct gpurt_executor *callers_executor(struct file *file)
{
	struct gpurt_kcontext *ctx = file->private_data;
	/* Orders the read of @ctx->pid, and those of the executor itself. */
	struct gpurt_executor *executor = smp_load_acquire(&ctx->executor);

	if (!executor)
		return ERR_PTR(-ENOTCONN);
	return ctx->pid == task_tgid(current) ? executor : ERR_PTR(-EPERM);
}

int gpurt_executor_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct gpurt_executor *executor = callers_executor(file);

	return PTR_ERR_OR_ZERO(executor) ?: gpurt_window_map(&executor->window, vma);
}

static int take(struct gpurt_executor *executor, struct gpurt_executor_take *arg)
{
	struct gpurt_kjob *job = gpurt_kjobs_oldest(executor);

	lockdep_assert_held(&executor->lock);

	if (executor->busy)
		return -EBUSY;
	if (!job)
		return -EAGAIN;
	executor->busy = true;
	executor->taken = job;
	gpurt_kjob_restart_timeout(job);

	memset(arg, 0, sizeof(*arg));
	arg->id = ++executor->last_id;
	strscpy(arg->kernel, job->kernel, sizeof(arg->kernel));
	memcpy(arg->grid, job->grid, sizeof(arg->grid));
	memcpy(arg->block, job->block, sizeof(arg->block));
	arg->shared_bytes = job->shared_bytes;
	arg->nr_args = job->nr_args;
	gpurt_window_fill(&executor->window, job, arg->args);
	return 0;
}

static bool has_news(struct gpurt_executor *executor)
{
	return gpurt_kjobs_oldest(executor) || READ_ONCE(executor->stopped);
}

int gpurt_ioctl_executor_take(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_executor *executor = callers_executor(file);
	int err;

	if (IS_ERR(executor))
		return PTR_ERR(executor);
	if (arg->executor_take.flags || arg->executor_take.pad)
		return -EINVAL;
	for (;;) {
		mutex_lock(&executor->lock);
		err = executor->stopped ?: take(executor, &arg->executor_take);
		mutex_unlock(&executor->lock);
		if (err != -EAGAIN || (file->f_flags & O_NONBLOCK))
			return err;
		if (wait_event_interruptible(executor->takers, has_news(executor)))
			return -ERESTARTSYS;
	}
}

/* Others mean something to clients: the crypto API would wait for ever after an EINPROGRESS. */
static bool may_report(u32 error)
{
	return !error || error == ENOENT || error == EINVAL || error == ENOMEM ||
	       error == EFAULT || error == EIO;
}

static int finish(struct gpurt_executor *executor, const struct gpurt_executor_finish *arg)
{
	struct gpurt_kjob *job = executor->taken;

	lockdep_assert_held(&executor->lock);

	if (!executor->busy || arg->id != executor->last_id)
		return -ESRCH;
	executor->busy = false;
	if (!job) {
		/* The results came too late for anyone to read. */
		gpurt_window_clear(&executor->window);
		return 0;
	}
	if (!arg->error)
		gpurt_window_collect(&executor->window, job);
	gpurt_kjob_settle(job, -(int)arg->error);
	return 0;
}

int gpurt_ioctl_executor_finish(struct file *file, union gpurt_arg *arg)
{
	struct gpurt_executor *executor = callers_executor(file);
	int err;

	if (IS_ERR(executor))
		return PTR_ERR(executor);
	if (arg->executor_finish.flags || !may_report(arg->executor_finish.error))
		return -EINVAL;
	mutex_lock(&executor->lock);
	err = executor->stopped ?: finish(executor, &arg->executor_finish);
	mutex_unlock(&executor->lock);
	return err;
}
