// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <err.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <stddef.h>
#include <xf86drm.h>

#include "vgem.h"

/* libdrm has no header for vgem. */
struct fence_attach {
	__u32 handle;
	__u32 flags;
	__u32 out_fence;
	__u32 pad;
};

struct fence_signal {
	__u32 fence;
	__u32 flags;
};

#define FENCE_WRITE	1
#define FENCE_ATTACH	DRM_IOWR(DRM_COMMAND_BASE + 1, struct fence_attach)
#define FENCE_SIGNAL	DRM_IOW(DRM_COMMAND_BASE + 2, struct fence_signal)

int vgem_open(void)
{
	int device = drmOpen("vgem", NULL);

	if (device < 0)
		errx(1, "there is no vgem device; use tools/vm/run --module vgem");
	return device;
}

struct vgem_job vgem_new_job(int device)
{
	struct drm_mode_create_dumb create = { .width = 1, .height = 1, .bpp = 32 };
	struct vgem_job job = { .device = device };

	if (drmIoctl(device, DRM_IOCTL_MODE_CREATE_DUMB, &create) ||
	    drmPrimeHandleToFD(device, create.handle, DRM_CLOEXEC, &job.dma_buf))
		err(1, "cannot make a buffer");
	job.handle = create.handle;
	return job;
}

int vgem_start(struct vgem_job *job)
{
	struct fence_attach attach = { .handle = job->handle, .flags = FENCE_WRITE };
	struct dma_buf_export_sync_file export = { .flags = DMA_BUF_SYNC_READ };

	if (drmIoctl(job->device, FENCE_ATTACH, &attach) ||
	    drmIoctl(job->dma_buf, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &export))
		err(1, "cannot make a fence");
	job->fence = attach.out_fence;
	return export.fd;
}

void vgem_signal(const struct vgem_job *job)
{
	struct fence_signal signal = { .fence = job->fence };

	if (drmIoctl(job->device, FENCE_SIGNAL, &signal))
		err(1, "cannot signal a fence");
}
