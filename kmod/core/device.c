// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Devices: registration, policy and parameters. */
#include "internal.h"

/*
 * A slice bounds how long a higher priority waits, and each one costs 5 us of GPU time.
 * Where no higher priority can come, slices need only be short beside a quantum; and with
 * nobody else on the device, only beside the patience of whoever attaches next.
 */
#define SLICES_PER_QUANTUM	8
#define LONE_SLICE_NS		(2 * NSEC_PER_MSEC)

/* A holder that shares its engine approaches a limit ever more slowly. Timers must not follow. */
#define SHORTEST_TIMER_NS	(10 * NSEC_PER_USEC)

static bool valid_model(const char *name)
{
	if (!name[0] || !gpurt_terminated(name, GPURT_NAME_SIZE))
		return false;
	for (; *name; name++)
		if (*name < ' ' || *name > '~')
			return false;
	return true;
}

int gpurt_device_init(struct gpurt_device *dev, struct gpurt_vgpu *vgpu,
		      struct gpurt_arbiter *arb, struct gpurt_device_add *arg, u32 uid,
		      gpurt_notify_fn *notify)
{
	u32 i;

	if (arg->flags || !valid_model(arg->name))
		return -EINVAL;
	for (i = 0; i < arb->nr_devices; i++)
		if (!memcmp(arb->devices[i]->uuid, arg->uuid, GPURT_UUID_SIZE))
			return -EEXIST;
	if (arb->nr_devices == GPURT_MAX_DEVICES || arb->nr_vgpus == GPURT_MAX_VGPUS)
		return -ENOSPC;

	memset(dev, 0, sizeof(*dev));
	dev->arbiter = arb;
	dev->index = arb->nr_devices;
	memcpy(dev->uuid, arg->uuid, GPURT_UUID_SIZE);
	gpurt_copy_name(dev->name, arg->name);
	dev->memory_bytes = arg->memory_bytes;
	dev->notify = notify;
	dev->policy = arb->policies[0];
	gpurt_values_reset(dev->params, gpurt_param_specs);
	INIT_LIST_HEAD(&dev->vgpus);
	for (i = 0; i < GPURT_NR_ENGINES; i++)
		gpurt_engine_init(&dev->engines[i], dev, i);

	gpurt_vgpu_init_default(vgpu, dev, uid);
	arg->index = dev->index;
	return 0;
}

void gpurt_device_add(struct gpurt_device *dev, struct gpurt_vgpu *vgpu)
{
	dev->arbiter->devices[dev->arbiter->nr_devices++] = dev;
	gpurt_vgpu_add(vgpu);
}

int gpurt_device_get(const struct gpurt_device *dev, struct gpurt_device_get *arg)
{
	if (arg->pad)
		return -EINVAL;
	memcpy(arg->uuid, dev->uuid, GPURT_UUID_SIZE);
	gpurt_copy_name(arg->name, dev->name);
	arg->memory_bytes = dev->memory_bytes;
	gpurt_copy_name(arg->policy, dev->policy->name);
	gpurt_values_export(&arg->params, dev->params, GPURT_NR_PARAMS);
	return 0;
}

static u64 slice_ns(const struct gpurt_flow *flow, u32 top_priority)
{
	const struct gpurt_device *dev = flow->engine->device;
	u64 ns = dev->params[GPURT_PARAM_SLICE];

	if (!gpurt_arbitrated(flow->engine) || (dev->nr_contexts == 1 && !flow->cap))
		return max_t(u64, ns, LONE_SLICE_NS);
	if (flow->priority == top_priority)
		return max(ns, dev->params[GPURT_PARAM_QUANTUM] / SLICES_PER_QUANTUM);
	return ns;
}

/* Tells every context how long its slices should be. */
void gpurt_device_size_slices(struct gpurt_device *dev)
{
	struct gpurt_context *ctx;
	struct gpurt_vgpu *vgpu;
	u32 i, top_priority = 0;

	list_for_each_entry(vgpu, &dev->vgpus, device_node)
		if (vgpu->nr_contexts)
			top_priority = max_t(u32, top_priority,
					     vgpu->settings[GPURT_SETTING_PRIORITY]);

	list_for_each_entry(vgpu, &dev->vgpus, device_node) {
		list_for_each_entry(ctx, &vgpu->contexts, vgpu_node) {
			for (i = 0; i < GPURT_NR_ENGINES; i++) {
				struct gpurt_queue *queue = &ctx->queues[i];

				queue->slice_us = div_u64(slice_ns(queue->flow, top_priority),
							  NSEC_PER_USEC);
				WRITE_ONCE(queue->control->slice_us, queue->slice_us);
			}
		}
	}
}

static void restart_engine(struct gpurt_engine *engine, u64 now)
{
	struct gpurt_context *ctx;
	struct gpurt_vgpu *vgpu;

	memset(engine->policy_data, 0, sizeof(engine->policy_data));
	list_for_each_entry(vgpu, &engine->device->vgpus, device_node) {
		gpurt_flow_restart(&vgpu->flows[engine->id], now);
		gpurt_flow_configure(&vgpu->flows[engine->id], now);
	}
	list_for_each_entry(vgpu, &engine->device->vgpus, device_node) {
		list_for_each_entry(ctx, &vgpu->contexts, vgpu_node) {
			gpurt_queue_close(&ctx->queues[engine->id], now);
			gpurt_queue_watch(&ctx->queues[engine->id]);
		}
	}
}

int gpurt_device_set(struct gpurt_device *dev, const struct gpurt_device_set *arg, u64 now)
{
	const struct gpurt_policy *policy = dev->policy;
	int err;
	u32 i;

	if (arg->pad || !gpurt_terminated(arg->policy, sizeof(arg->policy)))
		return -EINVAL;
	if (arg->policy[0])
		policy = gpurt_policy_find(dev->arbiter, arg->policy);
	if (!policy)
		return -ENOENT;
	err = gpurt_values_import(dev->params, gpurt_param_specs, &arg->params);
	if (err)
		return err;

	if (policy != dev->policy) {
		gpurt_device_account(dev, now);
		dev->policy = policy;
		for (i = 0; i < GPURT_NR_ENGINES; i++)
			restart_engine(&dev->engines[i], now);
	}
	gpurt_device_size_slices(dev);
	return 0;
}

/* Charges the time up to @now under the rules that held until now. */
void gpurt_device_account(struct gpurt_device *dev, u64 now)
{
	u32 i;

	for (i = 0; i < GPURT_NR_ENGINES; i++)
		gpurt_engine_account(&dev->engines[i], now);
}

u64 gpurt_device_run(struct gpurt_device *dev, u64 now)
{
	u64 next = GPURT_NEVER;
	u32 i;

	for (i = 0; i < GPURT_NR_ENGINES; i++)
		next = min(next, gpurt_engine_run(&dev->engines[i], now));
	return max_t(u64, next, now + SHORTEST_TIMER_NS);
}
