// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A job, from its submission to its callback.
 *
 * Each job has one delayed work, which is both its timeout and the caller of its callback. To
 * settle a job is to give it a result and bring that work forward. The work runs once, so the
 * callback does. It takes [E] first, so a job that was found under [E] stays while that is held.
 */
#include <linux/export.h>

#include "executor.h"

static DEFINE_SPINLOCK(queue_lock); /* [Q] */
static LIST_HEAD(executors);

/* Apart from gpurt_workqueue, which commands flush: a client's callback may sleep for long. */
static struct workqueue_struct *callback_queue;

static int check_job(const struct gpurt_kjob *job)
{
	int i;

	if (!job->kernel || !job->kernel[0] || !job->timeout_ms || !job->done)
		return -EINVAL;
	for (i = 0; i < ARRAY_SIZE(job->grid); i++)
		if (!job->grid[i] || !job->block[i])
			return -EINVAL;
	if (strlen(job->kernel) >= GPURT_KERNEL_NAME_SIZE)
		return -E2BIG;
	return gpurt_window_check(job);
}

void gpurt_kjob_settle(struct gpurt_kjob *job, int result)
{
	struct gpurt_executor *executor = job->executor;

	lockdep_assert_held(&executor->lock);

	if (job == executor->taken) {
		executor->taken = NULL;
		/* A kernel that has yet to run could hang or fault on zeroed inputs. */
		if (!executor->busy || executor->stopped)
			gpurt_window_clear(&executor->window);
	}
	spin_lock_irq(&queue_lock);
	list_del(&job->node);
	executor->nr_jobs--;
	spin_unlock_irq(&queue_lock);

	job->result = result;
	/* If the work has begun, it is our caller or will find the result once it has [E]. */
	if (cancel_delayed_work(&job->work))
		queue_delayed_work(callback_queue, &job->work, 0);
}

/* Or under overload each job would be taken just before its timeout, and none would succeed. */
void gpurt_kjob_restart_timeout(struct gpurt_kjob *job)
{
	lockdep_assert_held(&job->executor->lock);

	if (cancel_delayed_work(&job->work))
		queue_delayed_work(callback_queue, &job->work, msecs_to_jiffies(job->timeout_ms));
}

static void end_job(struct work_struct *work)
{
	struct gpurt_kjob *job = container_of(work, struct gpurt_kjob, work.work);
	struct gpurt_executor *executor = job->executor;

	mutex_lock(&executor->lock);
	if (job->result == -EINPROGRESS)
		gpurt_kjob_settle(job, -ETIMEDOUT);
	mutex_unlock(&executor->lock);
	gpurt_executor_put(executor);

	job->done(job, job->result);
}

static struct gpurt_executor *find_executor(const char *vgpu)
{
	struct gpurt_executor *executor;

	lockdep_assert_held(&queue_lock);

	list_for_each_entry(executor, &executors, node)
		if (!strcmp(executor->vgpu->core.name, vgpu))
			return executor;
	return NULL;
}

static int enqueue(const char *vgpu, struct gpurt_kjob *job)
{
	struct gpurt_executor *executor = find_executor(vgpu);

	if (!executor)
		return -ENXIO;
	if (executor->nr_jobs >= GPURT_KJOB_MAX_QUEUED && !job->may_backlog)
		return -ENOSPC;
	kref_get(&executor->ref);
	job->executor = executor;
	job->result = -EINPROGRESS;
	list_add_tail(&job->node, &executor->jobs);
	executor->nr_jobs++;
	INIT_DELAYED_WORK(&job->work, end_job);
	queue_delayed_work(callback_queue, &job->work, msecs_to_jiffies(job->timeout_ms));
	wake_up_interruptible(&executor->takers);
	return 0;
}

int gpurt_kjob_submit(const char *vgpu, struct gpurt_kjob *job)
{
	unsigned long flags;
	int err = check_job(job);

	if (err)
		return err;
	spin_lock_irqsave(&queue_lock, flags);
	err = enqueue(vgpu, job);
	spin_unlock_irqrestore(&queue_lock, flags);
	return err;
}
EXPORT_SYMBOL_GPL(gpurt_kjob_submit);

void gpurt_kjob_barrier(void)
{
	flush_workqueue(callback_queue);
}
EXPORT_SYMBOL_GPL(gpurt_kjob_barrier);

/* Without [E], the result says only whether there was a job. */
struct gpurt_kjob *gpurt_kjobs_oldest(struct gpurt_executor *executor)
{
	struct gpurt_kjob *job;

	spin_lock_irq(&queue_lock);
	job = list_first_entry_or_null(&executor->jobs, struct gpurt_kjob, node);
	spin_unlock_irq(&queue_lock);
	return job;
}

/* Jobs for its vGPU go to @executor from now on. */
void gpurt_kjobs_open(struct gpurt_executor *executor)
{
	INIT_LIST_HEAD(&executor->jobs);
	spin_lock_irq(&queue_lock);
	list_add_tail(&executor->node, &executors);
	spin_unlock_irq(&queue_lock);
}

/* It gets no more, and those that it has fail with @err. */
void gpurt_kjobs_close(struct gpurt_executor *executor, int err)
{
	struct gpurt_kjob *job;

	spin_lock_irq(&queue_lock);
	list_del(&executor->node);
	spin_unlock_irq(&queue_lock);

	while ((job = gpurt_kjobs_oldest(executor)))
		gpurt_kjob_settle(job, err);
}

int gpurt_kjobs_init(void)
{
	callback_queue = alloc_workqueue("gpurt_kjob", WQ_UNBOUND, 0);
	return callback_queue ? 0 : -ENOMEM;
}

void gpurt_kjobs_exit(void)
{
	destroy_workqueue(callback_queue);
}
