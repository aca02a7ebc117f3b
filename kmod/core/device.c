// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Devices: registration, policy and parameters. */
#include "internal.h"

/*
 * A slice bounds how long a higher priority waits, and each one costs 5 us of GPU time. With
 * nobody else on the device, it need only be short beside the patience of whoever attaches next.
 */
#define LONE_SLICE_NS	(2 * NSEC_PER_MSEC)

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
		      struct gpurt_arbiter *arb, struct gpurt_device_add *arg, u32 uid)
{
	u32 i;

	if (arg->flags || !valid_model(arg->name))
		return -EINVAL;
	for (i = 0; i < arb->nr_devices; i++)
		if (!memcmp(arb->devices[i]->uuid, arg->uuid, GPURT_UUID_SIZE))
			return -EEXIST;
	if (arb->nr_devices == GPURT_MAX_DEVICES || arb->nr_vgpus == arb->max_vgpus)
		return -ENOSPC;

	memset(dev, 0, sizeof(*dev));
	dev->arbiter = arb;
	dev->index = arb->nr_devices;
	memcpy(dev->uuid, arg->uuid, GPURT_UUID_SIZE);
	gpurt_copy_name(dev->name, arg->name);
	dev->memory_bytes = arg->memory_bytes;
	dev->policy = arb->policies[0];
	gpurt_values_reset(dev->params, gpurt_param_specs, GPURT_NR_PARAMS);
	gpurt_values_reset(dev->params + GPURT_PARAM_POLICY, dev->policy->params,
			   GPURT_POLICY_PARAMS);
	INIT_LIST_HEAD(&dev->vgpus);
	INIT_LIST_HEAD(&dev->contexts);
	for (i = 0; i < GPURT_NR_ENGINES; i++)
		gpurt_engine_init(&dev->engines[i], dev, i);
	gpurt_room_init(&dev->room);

	gpurt_vgpu_init_default(vgpu, dev, uid);
	arg->index = dev->index;
	return 0;
}

void gpurt_device_add(struct gpurt_device *dev, struct gpurt_vgpu *vgpu)
{
	dev->arbiter->devices[dev->arbiter->nr_devices++] = dev;
	gpurt_vgpu_add(vgpu);
}

struct gpurt_vgpu *gpurt_default_vgpu(const struct gpurt_device *dev)
{
	return list_first_entry(&dev->vgpus, struct gpurt_vgpu, device_node);
}

static u64 known_params(const struct gpurt_policy *policy)
{
	return gpurt_values_known(gpurt_param_specs, GPURT_NR_PARAMS) |
	       gpurt_values_known(policy->params, GPURT_POLICY_PARAMS) << GPURT_PARAM_POLICY;
}

int gpurt_device_get(const struct gpurt_device *dev, struct gpurt_device_get *arg)
{
	if (arg->pad)
		return -EINVAL;
	memcpy(arg->uuid, dev->uuid, GPURT_UUID_SIZE);
	gpurt_copy_name(arg->name, dev->name);
	arg->memory_bytes = dev->memory_bytes;
	gpurt_copy_name(arg->policy, dev->policy->name);
	gpurt_values_export(&arg->params, dev->params, known_params(dev->policy));
	return 0;
}

static bool must_give_way(const struct gpurt_flow *flow)
{
	const struct gpurt_engine *engine = flow->engine;

	return gpurt_arbitrated(engine) && engine->device->nr_contexts > 1 &&
	       (gpurt_policy_has(engine, GPURT_POLICY_SHORT_SLICES) ||
		flow->entity.priority < engine->top_priority);
}

static u64 slice_ns(const struct gpurt_flow *flow)
{
	const struct gpurt_engine *engine = flow->engine;
	const struct gpurt_device *dev = engine->device;
	u64 ns = dev->params[GPURT_PARAM_SLICE];

	if (!gpurt_arbitrated(engine) || (dev->nr_contexts == 1 && !gpurt_flow_limited(flow)))
		return max_t(u64, ns, LONE_SLICE_NS);
	if (must_give_way(flow))
		return ns;
	return max(ns, dev->params[GPURT_PARAM_QUANTUM] / GPURT_SLICES_PER_QUANTUM);
}

static void survey_engine(struct gpurt_device *dev, enum gpurt_engine_id id)
{
	struct gpurt_engine *engine = &dev->engines[id];
	struct gpurt_context *ctx;
	struct gpurt_vgpu *vgpu;

	engine->top_priority = 0;
	engine->resume_ns = 0;
	engine->rq.total_weight = 0;
	list_for_each_entry(vgpu, &dev->vgpus, device_node) {
		const struct gpurt_entity *entity = &vgpu->flows[id].entity;

		if (vgpu->nr_contexts) {
			engine->top_priority = max(engine->top_priority, entity->priority);
			engine->rq.total_weight += entity->weight;
		}
	}

	list_for_each_entry(vgpu, &dev->vgpus, device_node) {
		list_for_each_entry(ctx, &vgpu->contexts, vgpu_node) {
			struct gpurt_queue *queue = &ctx->queues[id];

			dev->short_slices |= must_give_way(queue->flow);
			queue->slice_us = div_u64(slice_ns(queue->flow), NSEC_PER_USEC);
			WRITE_ONCE(queue->control->slice_us, queue->slice_us);
		}
	}
}

/* Works out what depends on who is attached, and tells contexts how long slices should be. */
void gpurt_device_survey(struct gpurt_device *dev)
{
	u32 i;

	dev->short_slices = false;
	for (i = 0; i < GPURT_NR_ENGINES; i++)
		survey_engine(dev, i);
	gpurt_stop_survey(dev);
}

/* The flow in which @vgpu's work for an engine competes. */
struct gpurt_flow *gpurt_flow_for(struct gpurt_vgpu *vgpu, enum gpurt_engine_id id)
{
	return &vgpu->flows[id < vgpu->device->params[GPURT_PARAM_QUEUES] ? id : 0];
}

static void restart_engine(struct gpurt_engine *engine, u64 now)
{
	struct gpurt_vgpu *vgpu;

	memset(engine->rq.state, 0, sizeof(engine->rq.state));
	engine->paused = false;
	/* The new policy must not meet what the old one has left in any entity. */
	list_for_each_entry(vgpu, &engine->device->vgpus, device_node) {
		struct gpurt_entity *entity = &vgpu->flows[engine->rq.engine].entity;

		list_del_init(&entity->node);
		entity->eligible = false;
	}
	list_for_each_entry(vgpu, &engine->device->vgpus, device_node)
		gpurt_flow_restart(&vgpu->flows[engine->rq.engine], now);
}

/* Starts afresh, under another policy or with another number of queues. */
void gpurt_device_restart(struct gpurt_device *dev, u64 now)
{
	struct gpurt_context *ctx;
	struct gpurt_vgpu *vgpu;
	u32 i;

	for (i = 0; i < GPURT_NR_ENGINES; i++)
		restart_engine(&dev->engines[i], now);
	list_for_each_entry(vgpu, &dev->vgpus, device_node) {
		list_for_each_entry(ctx, &vgpu->contexts, vgpu_node) {
			for (i = 0; i < GPURT_NR_ENGINES; i++) {
				gpurt_queue_exit(&ctx->queues[i], now);
				ctx->queues[i].flow = gpurt_flow_for(vgpu, i);
				gpurt_queue_watch(&ctx->queues[i]);
			}
		}
	}
	gpurt_device_survey(dev);
}

static int import_params(struct gpurt_device *dev, const struct gpurt_policy *policy,
			 const struct gpurt_values *arg)
{
	u64 *own = dev->params + GPURT_PARAM_POLICY;

	if (arg->mask & ~known_params(policy))
		return -EINVAL;
	if (policy != dev->policy)
		gpurt_values_reset(own, policy->params, GPURT_POLICY_PARAMS);
	return gpurt_values_import(dev->params, gpurt_param_specs,
				   arg->mask & (BIT_ULL(GPURT_PARAM_POLICY) - 1), arg->value) ?:
	       gpurt_values_import(own, policy->params, arg->mask >> GPURT_PARAM_POLICY,
				   arg->value + GPURT_PARAM_POLICY);
}

int gpurt_device_set(struct gpurt_device *dev, const struct gpurt_device_set *arg, u64 now)
{
	const struct gpurt_policy *policy = dev->policy;
	u64 before[GPURT_PARAM_SLOTS];
	int err;

	if (arg->pad || !gpurt_terminated(arg->policy, sizeof(arg->policy)))
		return -EINVAL;
	if (arg->policy[0])
		policy = gpurt_policy_find(dev->arbiter, arg->policy);
	if (!policy)
		return -ENOENT;

	gpurt_device_account(dev, now);
	memcpy(before, dev->params, sizeof(before));
	err = import_params(dev, policy, &arg->params);
	if (!err && !gpurt_policy_admits(dev, policy))
		err = -EBUSY;
	if (err) {
		memcpy(dev->params, before, sizeof(before));
		return err;
	}

	if (policy != dev->policy ||
	    dev->params[GPURT_PARAM_QUEUES] != before[GPURT_PARAM_QUEUES]) {
		dev->policy = policy;
		gpurt_device_restart(dev, now);
	} else {
		gpurt_device_survey(dev);
	}
	return 0;
}

/* Charges the time up to @now under the rules that held until now. */
void gpurt_device_account(struct gpurt_device *dev, u64 now)
{
	u32 i;

	for (i = 0; i < GPURT_NR_ENGINES; i++)
		gpurt_engine_account(&dev->engines[i], now);
}

bool gpurt_device_preemptive(const struct gpurt_device *dev)
{
	u32 i;

	for (i = 0; dev->short_slices && i < GPURT_NR_ENGINES; i++)
		if (dev->engines[i].nr_holders || !list_empty(&dev->engines[i].deferred) ||
		    !list_empty(&dev->engines[i].rq.eligible))
			return true;
	return false;
}

bool gpurt_device_peek(struct gpurt_device *dev)
{
	u32 i;

	for (i = 0; i < GPURT_NR_ENGINES; i++) {
		struct gpurt_queue *standby = dev->engines[i].standby;

		if (standby && gpurt_lanes_moved(standby)) {
			gpurt_queue_watch(standby);
			return true;
		}
	}
	return false;
}

u64 gpurt_device_run(struct gpurt_device *dev, u64 now)
{
	u64 next = GPURT_NEVER;
	u32 i;

	for (i = 0; i < GPURT_NR_ENGINES; i++)
		next = min(next, gpurt_engine_run(&dev->engines[i], now));
	next = min(next, gpurt_room_run(dev, now));
	return max_t(u64, next, now + GPURT_SHORTEST_TIMER_NS);
}
