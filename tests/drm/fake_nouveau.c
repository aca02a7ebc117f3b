// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A test double of nouveau, for guests with Linux 6.12. Its buffers, sync objects, reservations
 * and fences are the kernel's own, and its ioctls have the layout of the kernel's nouveau_drm.h.
 *
 * It executes nothing. A channel runs its jobs in order, each once the fences that it depends on
 * have signalled. Channels take turns on one engine, and a job occupies that for a nanosecond for
 * each byte of its commands. Its fences may outlive any file, so it cannot be unloaded.
 */
#include <linux/delay.h>
#include <linux/dma-fence-chain.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/semaphore.h>
#include <linux/sizes.h>

#include <drm/drm_drv.h>
#include <drm/drm_file.h>
#include <drm/drm_gem_shmem_helper.h>
#include <drm/drm_ioctl.h>
#include <drm/drm_syncobj.h>
#include <uapi/drm/nouveau_drm.h>

#define CHIPSET		0x174
#define NR_CHANNELS	64
#define BIG_PAGE_SIZE	SZ_128K
#define MAX_LENGTH	(NOUVEAU_GEM_PUSHBUF_NO_PREFETCH - 1)

static bool hold;
module_param(hold, bool, 0644);
MODULE_PARM_DESC(hold, "Keep the running job from ending");

static unsigned int jobs;
module_param(jobs, uint, 0644);
MODULE_PARM_DESC(jobs, "Counts the jobs with commands that were accepted");

static unsigned int overlaps;
module_param(overlaps, uint, 0644);
MODULE_PARM_DESC(overlaps, "Counts those that came while their channel was busy");

struct channel {
	struct drm_file *owner;
	struct workqueue_struct *queue;
	u64 context;
	u64 seqno;
	atomic_t unfinished;
};

struct job {
	struct dma_fence fence;		/* first, for dma_fence_free() */
	struct work_struct work;
	struct channel *chan;
	u64 bytes;
	u32 nr_waits;
	struct dma_fence *waits[];
};

static DEFINE_MUTEX(lock);		/* covers every ioctl but the wait of CPU_PREP */
static DEFINE_SPINLOCK(fence_lock);
static DEFINE_SEMAPHORE(engine, 1);	/* unlike a mutex, first come first served */
static struct channel channels[NR_CHANNELS];

static const char *fence_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static const struct dma_fence_ops fence_ops = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

static void job_run(struct work_struct *work)
{
	struct job *job = container_of(work, struct job, work);
	unsigned long us = job->bytes / NSEC_PER_USEC;
	u32 i;

	for (i = 0; i < job->nr_waits; i++) {
		dma_fence_wait(job->waits[i], false);
		dma_fence_put(job->waits[i]);
	}
	down(&engine);
	usleep_range(us, us + 1);
	while (READ_ONCE(hold))
		fsleep(2000);
	atomic_dec(&job->chan->unfinished);
	dma_fence_signal(&job->fence);
	up(&engine);
	dma_fence_put(&job->fence);
}

static void job_discard(struct job *job)
{
	while (job && job->nr_waits)
		dma_fence_put(job->waits[--job->nr_waits]);
	kfree(job);
}

DEFINE_FREE(job, struct job *, job_discard(_T))

static struct job *job_new(u32 max_waits)
{
	return kzalloc(struct_size_t(struct job, waits, max_waits), GFP_KERNEL);
}

/* Returns a reference to its fence. */
static struct dma_fence *job_start(struct job *job, struct channel *chan)
{
	dma_fence_init(&job->fence, &fence_ops, &fence_lock, chan->context, ++chan->seqno);
	dma_fence_get(&job->fence);
	job->chan = chan;
	jobs += job->bytes > 0;
	overlaps += atomic_fetch_inc(&chan->unfinished) && job->bytes;
	INIT_WORK(&job->work, job_run);
	queue_work(chan->queue, &job->work);
	return &job->fence;
}

static struct channel *find_channel(struct drm_file *file, u32 id)
{
	return id < NR_CHANNELS && channels[id].owner == file ? &channels[id] : NULL;
}

static void *copy_array(u64 pointer, u32 count, size_t size)
{
	return memdup_array_user(u64_to_user_ptr(pointer), count, size);
}

static int getparam(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_getparam *req = data;

	switch (req->param) {
	case NOUVEAU_GETPARAM_CHIPSET_ID:
		req->value = CHIPSET;
		return 0;
	case NOUVEAU_GETPARAM_FB_SIZE:
	case NOUVEAU_GETPARAM_AGP_SIZE:
		req->value = SZ_1G;
		return 0;
	case NOUVEAU_GETPARAM_HAS_BO_USAGE:
		req->value = 1;
		return 0;
	}
	return -EINVAL;
}

/* The start of NVIF's query for a device. Its other requests need only succeed. */
struct nvif_query {
	u8 version, type, rest_of_headers[32];
	u16 chipset;
};

#define NVIF_METHOD 4
#define DRM_IOCTL_NOUVEAU_NVIF DRM_IOWR(DRM_COMMAND_BASE + DRM_NOUVEAU_NVIF, struct nvif_query)

static int nvif(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct nvif_query *req = data;

	if (req->type == NVIF_METHOD)
		req->chipset = CHIPSET;
	return 0;
}

static int channel_alloc(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_channel_alloc *req = data;
	struct channel *chan;

	guard(mutex)(&lock);
	for (chan = channels; chan < channels + NR_CHANNELS; chan++) {
		if (chan->owner)
			continue;
		chan->queue = chan->queue ?: alloc_ordered_workqueue(KBUILD_MODNAME, 0);
		if (!chan->queue)
			return -ENOMEM;
		chan->owner = file;
		chan->context = dma_fence_context_alloc(1);
		*req = (struct drm_nouveau_channel_alloc){
			.channel = chan - channels,
			.pushbuf_domains = NOUVEAU_GEM_DOMAIN_VRAM | NOUVEAU_GEM_DOMAIN_GART,
		};
		return 0;
	}
	return -ENOSPC;
}

static int channel_free(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_channel_free *req = data;
	struct channel *chan;

	guard(mutex)(&lock);
	chan = find_channel(file, req->channel);
	if (!chan)
		return -ENOENT;
	chan->owner = NULL;
	return 0;
}

static int gem_info(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_gem_info *info = data;
	struct drm_gem_object *gem = drm_gem_object_lookup(file, info->handle);

	if (!gem)
		return -ENOENT;
	info->domain = info->domain ?: NOUVEAU_GEM_DOMAIN_VRAM;
	info->size = gem->size;
	info->map_handle = drm_vma_node_offset_addr(&gem->vma_node);
	drm_gem_object_put(gem);
	return 0;
}

static int gem_new(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_gem_info *info = &((struct drm_nouveau_gem_new *)data)->info;
	u64 page = info->domain & NOUVEAU_GEM_DOMAIN_VRAM ? BIG_PAGE_SIZE : PAGE_SIZE;
	struct drm_gem_shmem_object *shmem;
	int err;

	if (!info->size)
		return -EINVAL;
	if (info->size > SZ_1G)
		return -ENOMEM;
	shmem = drm_gem_shmem_create(dev, ALIGN(info->size, page));
	if (IS_ERR(shmem))
		return PTR_ERR(shmem);
	err = drm_gem_handle_create(file, &shmem->base, &info->handle);
	drm_gem_object_put(&shmem->base);
	return err ?: gem_info(dev, info, file);
}

static int cpu_prep(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_gem_cpu_prep *req = data;
	bool no_wait = req->flags & NOUVEAU_GEM_CPU_PREP_NOWAIT;
	long err = drm_gem_dma_resv_wait(file, req->handle, req->flags & NOUVEAU_GEM_CPU_PREP_WRITE,
					 no_wait ? 0 : 30 * HZ);

	return err == -ETIME ? -EBUSY : err;
}

/* Starts @job after the buffers' fences, and leaves its own on each. */
static int run_on_buffers(struct job **job, struct channel *chan, struct drm_gem_object **gems,
			  const struct drm_nouveau_gem_pushbuf_bo *bos, u32 count)
{
	struct ww_acquire_ctx ticket;
	struct dma_fence *fence;
	int i, err;

	err = drm_gem_lock_reservations(gems, count, &ticket);
	if (err)
		return err;
	for (i = 0; i < count && !err; i++) {
		err = dma_resv_reserve_fences(gems[i]->resv, 1) ?:
		      dma_resv_get_singleton(gems[i]->resv, dma_resv_usage_rw(bos[i].write_domains),
					     &fence);
		if (!err && fence)
			(*job)->waits[(*job)->nr_waits++] = fence;
	}
	if (!err) {
		fence = job_start(no_free_ptr(*job), chan);
		for (i = 0; i < count; i++)
			dma_resv_add_fence(gems[i]->resv, fence, bos[i].write_domains ?
					   DMA_RESV_USAGE_WRITE : DMA_RESV_USAGE_READ);
		dma_fence_put(fence);
	}
	drm_gem_unlock_reservations(gems, count, &ticket);
	return err;
}

static int pushbuf(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_gem_pushbuf_push *pushes __free(kfree) = NULL;
	struct drm_nouveau_gem_pushbuf_bo *bos __free(kfree) = NULL;
	struct drm_gem_object **gems __free(kfree) = NULL;
	struct drm_nouveau_gem_pushbuf *req = data;
	struct job *job __free(job) = NULL;
	struct channel *chan;
	int i, err = 0;

	guard(mutex)(&lock);
	if (file->driver_priv)
		return -ENOSYS;
	chan = find_channel(file, req->channel);
	if (!chan)
		return -ENOENT;
	req->vram_available = SZ_1G;
	req->gart_available = SZ_1G;
	if (!req->nr_push)
		return 0;
	if (req->nr_push > NOUVEAU_GEM_MAX_PUSH || req->nr_buffers > NOUVEAU_GEM_MAX_BUFFERS)
		return -EINVAL;

	pushes = copy_array(req->push, req->nr_push, sizeof(*pushes));
	bos = copy_array(req->buffers, req->nr_buffers, sizeof(*bos));
	if (IS_ERR(pushes) || IS_ERR(bos))
		return -EFAULT;
	gems = kcalloc(req->nr_buffers, sizeof(*gems), GFP_KERNEL);
	job = job_new(req->nr_buffers);
	if (!gems || !job)
		return -ENOMEM;
	for (i = 0; i < req->nr_push; i++) {
		if (pushes[i].bo_index >= req->nr_buffers)
			return -EINVAL;
		job->bytes += pushes[i].length & MAX_LENGTH;
	}

	for (i = 0; i < req->nr_buffers; i++) {
		gems[i] = drm_gem_object_lookup(file, bos[i].handle);
		if (!gems[i])
			err = -ENOENT;
	}
	err = err ?: run_on_buffers(&job, chan, gems, bos, req->nr_buffers);
	for (i = 0; i < req->nr_buffers; i++)
		drm_gem_object_put(gems[i]);
	return err;
}

/* A file that has an address space keeps the last range that it bound. */
static int vm_init(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_vm_bind_op *bound;

	guard(mutex)(&lock);
	if (file->driver_priv)
		return -EEXIST;
	bound = kzalloc(sizeof(*bound), GFP_KERNEL);
	file->driver_priv = bound;
	return bound ? 0 : -ENOMEM;
}

static int vm_bind(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_vm_bind *req = data;
	struct drm_nouveau_vm_bind_op *bound;

	guard(mutex)(&lock);
	bound = file->driver_priv;
	if (!bound || req->op_count != 1 || req->flags)
		return -EINVAL;
	return copy_from_user(bound, u64_to_user_ptr(req->op_ptr), sizeof(*bound)) ? -EFAULT : 0;
}

static u64 point_of(const struct drm_nouveau_sync *sync)
{
	u32 type = sync->flags & DRM_NOUVEAU_SYNC_TYPE_MASK;

	return type == DRM_NOUVEAU_SYNC_TIMELINE_SYNCOBJ ? sync->timeline_value : 0;
}

/* Without a fence, it only checks that the objects exist. */
static int signal_syncs(struct drm_file *file, const struct drm_nouveau_sync *syncs, u32 count,
			struct dma_fence *fence)
{
	u32 i;

	for (i = 0; i < count; i++) {
		struct drm_syncobj *obj = drm_syncobj_find(file, syncs[i].handle);

		if (!obj)
			return -ENOENT;
		if (fence && point_of(&syncs[i]))
			drm_syncobj_add_point(obj, kmalloc(sizeof(struct dma_fence_chain),
							   GFP_KERNEL | __GFP_NOFAIL),
					      fence, point_of(&syncs[i]));
		else if (fence)
			drm_syncobj_replace_fence(obj, fence);
		drm_syncobj_put(obj);
	}
	return 0;
}

static int exec(struct drm_device *dev, void *data, struct drm_file *file)
{
	struct drm_nouveau_exec_push *pushes __free(kfree) = NULL;
	struct drm_nouveau_sync *signals __free(kfree) = NULL;
	struct drm_nouveau_sync *waits __free(kfree) = NULL;
	const struct drm_nouveau_vm_bind_op *bound;
	struct drm_nouveau_exec *req = data;
	struct job *job __free(job) = NULL;
	struct dma_fence *fence;
	struct channel *chan;
	int i, err;

	guard(mutex)(&lock);
	bound = file->driver_priv;
	if (!bound)
		return -ENOSYS;
	chan = find_channel(file, req->channel);
	if (!chan)
		return -ENOENT;
	pushes = copy_array(req->push_ptr, req->push_count, sizeof(*pushes));
	waits = copy_array(req->wait_ptr, req->wait_count, sizeof(*waits));
	signals = copy_array(req->sig_ptr, req->sig_count, sizeof(*signals));
	if (IS_ERR(pushes) || IS_ERR(waits) || IS_ERR(signals))
		return -EFAULT;
	job = job_new(req->wait_count);
	if (!job)
		return -ENOMEM;

	for (i = 0; i < req->push_count; i++) {
		if (pushes[i].va < bound->addr ||
		    pushes[i].va + pushes[i].va_len > bound->addr + bound->range)
			return -EINVAL;
		job->bytes += pushes[i].va_len;
	}
	for (i = 0; i < req->wait_count; i++) {
		err = drm_syncobj_find_fence(file, waits[i].handle, point_of(&waits[i]), 0, &fence);
		if (err)
			return err;
		job->waits[job->nr_waits++] = fence;
	}
	err = signal_syncs(file, signals, req->sig_count, NULL);
	if (err)
		return err;

	fence = job_start(no_free_ptr(job), chan);
	err = signal_syncs(file, signals, req->sig_count, fence);
	dma_fence_put(fence);
	return err;
}

static void postclose(struct drm_device *dev, struct drm_file *file)
{
	int i;

	guard(mutex)(&lock);
	for (i = 0; i < NR_CHANNELS; i++)
		if (channels[i].owner == file)
			channels[i].owner = NULL;
	kfree(file->driver_priv);
}

static const struct drm_ioctl_desc ioctls[] = {
	DRM_IOCTL_DEF_DRV(NOUVEAU_GETPARAM, getparam, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_CHANNEL_ALLOC, channel_alloc, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_CHANNEL_FREE, channel_free, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_NVIF, nvif, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_VM_INIT, vm_init, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_VM_BIND, vm_bind, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_EXEC, exec, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_GEM_NEW, gem_new, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_GEM_PUSHBUF, pushbuf, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_GEM_CPU_PREP, cpu_prep, DRM_RENDER_ALLOW),
	DRM_IOCTL_DEF_DRV(NOUVEAU_GEM_INFO, gem_info, DRM_RENDER_ALLOW),
};

DEFINE_DRM_GEM_FOPS(fops);

static const struct drm_driver driver = {
	.driver_features = DRIVER_GEM | DRIVER_RENDER | DRIVER_SYNCOBJ | DRIVER_SYNCOBJ_TIMELINE,
	.postclose = postclose,
	.ioctls = ioctls,
	.num_ioctls = ARRAY_SIZE(ioctls),
	.fops = &fops,
	DRM_GEM_SHMEM_DRIVER_OPS,
	.name = "nouveau",
	.desc = "A test double of nouveau",
	.major = 1,
	.minor = 4,
};

static int probe(struct platform_device *pdev)
{
	struct drm_device *dev = drm_dev_alloc(&driver, &pdev->dev);

	return IS_ERR(dev) ? PTR_ERR(dev) : drm_dev_register(dev, 0);
}

static struct platform_driver platform = { .driver.name = "nouveau" };

static int __init fake_nouveau_init(void)
{
	return PTR_ERR_OR_ZERO(platform_create_bundle(&platform, probe, NULL, 0, NULL, 0));
}
module_init(fake_nouveau_init);

MODULE_DESCRIPTION("A test double of nouveau");
MODULE_LICENSE("Dual MIT/GPL");
