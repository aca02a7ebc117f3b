// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Devices: the lock, and the timer that runs the core.
 *
 * The timer expires in hard interrupt context, except on PREEMPT_RT, where it runs in a thread
 * and the lock may sleep. A round walks every busy context, which is too much for a raw lock.
 */
#include <linux/slab.h>

#include "host.h"

/*
 * After each expiry the timer rests for this many times what the expiry took, so polling
 * takes at most a quarter of a CPU however slow that is and however many contexts there are.
 */
#define REST_FACTOR	3

/*
 * Taking the interrupt costs time too, which shows only as lateness. Lateness beyond this
 * comes from a CPU that was asleep or elsewhere, and is no cost of ours.
 */
#define MAX_ENTRY_NS	(50 * NSEC_PER_USEC)

static void set_timer(struct gpurt_kdevice *kdev, u64 next)
{
	lockdep_assert_held(&kdev->lock);

	if (next == GPURT_NEVER) {
		hrtimer_try_to_cancel(&kdev->timer);
		kdev->expires_ns = GPURT_NEVER;
		return;
	}
	/* An early round does no harm, and is cheaper than moving the timer on every command. */
	next = max(next, kdev->rested_ns);
	if (next < kdev->expires_ns) {
		kdev->expires_ns = next;
		hrtimer_start(&kdev->timer, ns_to_ktime(next), HRTIMER_MODE_ABS);
	}
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	struct gpurt_kdevice *kdev = container_of(timer, struct gpurt_kdevice, timer);
	u64 start, end, entry_ns, next;
	unsigned long flags;

	spin_lock_irqsave(&kdev->lock, flags);
	start = ktime_get_ns();
	entry_ns = min_t(u64, start - min(start, kdev->expires_ns), MAX_ENTRY_NS);
	kdev->expires_ns = GPURT_NEVER;

	next = gpurt_device_run(&kdev->core, start);
	end = ktime_get_ns();
	kdev->rested_ns = end + REST_FACTOR * (entry_ns + end - start);
	set_timer(kdev, next);
	spin_unlock_irqrestore(&kdev->lock, flags);
	return HRTIMER_NORESTART;
}

u64 gpurt_kdevice_lock(struct gpurt_device *device)
	__acquires(device)
{
	spin_lock_irq(&to_kdevice(device)->lock);
	return ktime_get_ns();
}

void gpurt_kdevice_lock_current(struct gpurt_device *device)
	__acquires(device)
{
	struct gpurt_kdevice *kdev = to_kdevice(device);

	spin_lock_irq(&kdev->lock);
	set_timer(kdev, gpurt_device_run(device, ktime_get_ns()));
}

void gpurt_kdevice_unlock(struct gpurt_device *device)
	__releases(device)
{
	spin_unlock_irq(&to_kdevice(device)->lock);
}

void gpurt_kdevice_run_unlock(struct gpurt_device *device)
	__releases(device)
{
	struct gpurt_kdevice *kdev = to_kdevice(device);

	set_timer(kdev, gpurt_device_run(device, ktime_get_ns()));
	spin_unlock_irq(&kdev->lock);
}

static void kdevice_release(struct device *dev)
{
	kfree(container_of(dev, struct gpurt_kdevice, dev));
}

static struct gpurt_kdevice *kdevice_alloc(void)
{
	struct gpurt_kdevice *kdev = kzalloc(sizeof(*kdev), GFP_KERNEL);

	if (!kdev)
		return NULL;
	spin_lock_init(&kdev->lock);
#ifdef HAVE_HRTIMER_SETUP
	hrtimer_setup(&kdev->timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
#else
	hrtimer_init(&kdev->timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
	kdev->timer.function = timer_expired;
#endif
	kdev->expires_ns = GPURT_NEVER;

	device_initialize(&kdev->dev);
	device_set_pm_not_required(&kdev->dev);
	kdev->dev.class = &gpurt_class;
	kdev->dev.groups = gpurt_device_groups;
	kdev->dev.release = kdevice_release;
	return kdev;
}

int gpurt_kdevice_create(struct gpurt_device_add *arg)
{
	struct gpurt_kdevice *kdev;
	struct gpurt_kvgpu *vgpu;
	int err = -ENOMEM;

	lockdep_assert_held(&gpurt_lock);

	kdev = kdevice_alloc();
	if (!kdev)
		return -ENOMEM;
	vgpu = gpurt_kvgpu_alloc();
	if (!vgpu)
		goto put_kdev;
	err = gpurt_device_init(&kdev->core, &vgpu->core, &gpurt_arbiter, arg, gpurt_caller_uid());
	if (err)
		goto put_vgpu;

	/* The class lists vGPUs too, whose names cannot hold a colon. */
	err = dev_set_name(&kdev->dev, "device:%u", kdev->core.index) ?: device_add(&kdev->dev);
	if (err)
		goto put_vgpu;
	err = gpurt_kvgpu_publish(vgpu);
	if (err)
		goto del_kdev;

	gpurt_kdevice_lock(&kdev->core);
	gpurt_device_add(&kdev->core, &vgpu->core);
	gpurt_kdevice_unlock(&kdev->core);
	return 0;

del_kdev:
	device_del(&kdev->dev);
put_vgpu:
	put_device(&vgpu->dev);
put_kdev:
	put_device(&kdev->dev);
	return err;
}

/* Only its default vGPU may be left. */
void gpurt_kdevice_destroy(struct gpurt_device *device)
{
	struct gpurt_kdevice *kdev = to_kdevice(device);
	struct gpurt_kvgpu *vgpu;

	lockdep_assert_held(&gpurt_lock);

	/* The device's list still links the vGPU, so its memory goes last. */
	vgpu = to_kvgpu(gpurt_default_vgpu(device));
	gpurt_kvgpu_unpublish(vgpu);
	device_del(&kdev->dev);
	hrtimer_cancel(&kdev->timer);
	put_device(&vgpu->dev);
	put_device(&kdev->dev);
}

int gpurt_kdevice_set(struct gpurt_device *device, const struct gpurt_device_set *arg)
{
	u64 now;
	int err;

	lockdep_assert_held(&gpurt_lock);

	now = gpurt_kdevice_lock(device);
	err = gpurt_device_set(device, arg, now);
	if (!err && arg->policy[0])
		to_kdevice(device)->notice[0] = 0;
	gpurt_kdevice_run_unlock(device);
	return err;
}
