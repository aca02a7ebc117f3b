/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Real fences from the vgem driver, through libdrm. One signals when it is told to, when its
 * device is closed, or after ten seconds. A function that cannot do its job ends the process.
 */
#ifndef GPURT_KSELFTEST_VGEM_H
#define GPURT_KSELFTEST_VGEM_H

#include <linux/types.h>

/* A buffer, which takes one fence at a time. */
struct vgem_job {
	int device;
	int dma_buf;
	__u32 handle;
	__u32 fence;
};

int vgem_open(void);
struct vgem_job vgem_new_job(int device);
/* Returns a sync_file. */
int vgem_start(struct vgem_job *job);
void vgem_signal(const struct vgem_job *job);

#endif
