// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Slices that end when a driver's fence signals. The module only listens to fences: one of its
 * own would signal when user space sees fit, which the rules of dma_fence forbid.
 *
 * A callback runs under its fence's lock, in whatever context the driver signals from. So it
 * notes the time and leaves the rest to a work item, and [D] is never held around a call on a
 * fence. Whoever takes an entry off its context's list, under [D], frees it.
 */
#include <linux/dma-fence.h>
#include <linux/slab.h>
#include <linux/sync_file.h>

#include "host.h"

/**
 * struct fence_entry - a fence that has been handed in
 * @node: [D] in &gpurt_kcontext.fences
 * @ctx: that context
 * @slice: what it completes
 * @fence: a reference
 * @callback: on @fence
 * @signalled_ns: when it signalled, or GPURT_NEVER
 */
struct fence_entry {
	struct list_head node;
	struct gpurt_kcontext *ctx;
	struct gpurt_fence slice;
	struct dma_fence *fence;
	struct dma_fence_cb callback;
	atomic64_t signalled_ns;
};

static void note_signal(struct fence_entry *entry)
{
	/* Seen from outside its lock, a fence is signalled a moment before it has its timestamp. */
	bool stamped = test_bit_acquire(DMA_FENCE_FLAG_TIMESTAMP_BIT, &entry->fence->flags);

	atomic64_set(&entry->signalled_ns, stamped ? entry->fence->timestamp : ktime_get());
}

static void fence_signalled(struct dma_fence *fence, struct dma_fence_cb *callback)
{
	struct fence_entry *entry = container_of(callback, struct fence_entry, callback);

	note_signal(entry);
	queue_work(gpurt_workqueue, &entry->ctx->fence_work);
}

static void free_entries(struct list_head *entries)
{
	struct fence_entry *entry, *next;

	if (!IS_ENABLED(CONFIG_SYNC_FILE))
		return;
	list_for_each_entry_safe(entry, next, entries, node) {
		/* This also waits for a callback that is under way. */
		dma_fence_remove_callback(entry->fence, &entry->callback);
		dma_fence_put(entry->fence);
		kfree(entry);
	}
}

/* [D] Completes the slices whose fences have signalled, and moves those to @done. */
static void collect(struct gpurt_kcontext *ctx, struct list_head *done, u64 now)
{
	struct fence_entry *entry, *next;

	list_for_each_entry_safe(entry, next, &ctx->fences, node) {
		u64 signalled_ns = atomic64_read(&entry->signalled_ns);

		if (signalled_ns == GPURT_NEVER)
			continue;
		gpurt_context_signal(&ctx->core, &entry->slice, signalled_ns, now);
		list_move(&entry->node, done);
		ctx->nr_fences--;
	}
}

static void fence_work(struct work_struct *work)
{
	struct gpurt_kcontext *ctx = container_of(work, struct gpurt_kcontext, fence_work);
	struct gpurt_device *device = ctx->vgpu->core.device;
	u64 now = gpurt_kdevice_lock(device);
	LIST_HEAD(done);

	if (ctx->live)
		collect(ctx, &done, now);
	gpurt_kdevice_run_unlock(device);
	free_entries(&done);
}

void gpurt_kfences_init(struct gpurt_kcontext *ctx)
{
	INIT_LIST_HEAD(&ctx->fences);
	INIT_WORK(&ctx->fence_work, fence_work);
}

static int add_entry(struct gpurt_kcontext *ctx, struct fence_entry *entry)
{
	struct gpurt_device *device = ctx->vgpu->core.device;
	u64 now = gpurt_kdevice_lock(device);
	LIST_HEAD(done);
	int err;

	err = gpurt_kcontext_check(ctx) ?: gpurt_context_fence(&ctx->core, &entry->slice, now);
	if (!err && ctx->nr_fences == GPURT_MAX_FENCES)
		err = -EAGAIN;
	if (err) {
		list_add(&entry->node, &done);
	} else {
		list_add_tail(&entry->node, &ctx->fences);
		ctx->nr_fences++;
		collect(ctx, &done, now);
	}
	gpurt_kdevice_run_unlock(device);
	free_entries(&done);
	return err;
}

/* As for any command, a file that is no context hears that first. */
static int refuse_descriptor(struct gpurt_kcontext *ctx)
{
	struct gpurt_device *device = ctx->vgpu->core.device;
	int err;

	gpurt_kdevice_lock(device);
	err = gpurt_kcontext_check(ctx) ?: -EINVAL;
	gpurt_kdevice_unlock(device);
	return err;
}

int gpurt_kfence_add(struct gpurt_kcontext *ctx, const struct gpurt_fence *arg)
{
	struct dma_fence *fence;
	struct fence_entry *entry;

	if (!IS_ENABLED(CONFIG_SYNC_FILE))
		return -EOPNOTSUPP;
	fence = sync_file_get_fence(arg->fd);
	if (!fence)
		return refuse_descriptor(ctx);
	entry = kzalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	if (!entry) {
		dma_fence_put(fence);
		return -ENOMEM;
	}
	entry->ctx = ctx;
	entry->slice = *arg;
	entry->fence = fence;
	atomic64_set(&entry->signalled_ns, GPURT_NEVER);

	/* If it signals before it is on the list, add_entry() sees that. */
	if (dma_fence_add_callback(fence, &entry->callback, fence_signalled))
		note_signal(entry);
	return add_entry(ctx, entry);
}

/* For a context that has ended, and so takes no more. The fences may live on for any time. */
void gpurt_kfences_drop(struct gpurt_kcontext *ctx)
{
	struct gpurt_device *device = ctx->vgpu->core.device;
	LIST_HEAD(pending);

	gpurt_kdevice_lock(device);
	list_splice_init(&ctx->fences, &pending);
	ctx->nr_fences = 0;
	gpurt_kdevice_unlock(device);
	free_entries(&pending);
}
