/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the core's files share, and hosts do not see. */
#ifndef GPURT_CORE_INTERNAL_H
#define GPURT_CORE_INTERNAL_H

#include "core.h"
#include "env.h"
#include "policy.h"

static inline bool gpurt_after(u32 a, u32 b)
{
	return (s32)(a - b) > 0;
}

static inline bool gpurt_terminated(const char *string, size_t size)
{
	return memchr(string, 0, size);
}

/* Fills the whole of @to, so that nothing stale leaves with it. */
static inline void gpurt_copy_name(char to[GPURT_NAME_SIZE], const char *from)
{
	memset(to, 0, GPURT_NAME_SIZE);
	memcpy(to, from, strnlen(from, GPURT_NAME_SIZE - 1));
}

static inline bool gpurt_arbitrated(const struct gpurt_engine *engine)
{
	return engine->device->policy->pick;
}

static inline bool gpurt_sight_running(const struct gpurt_sight *sight)
{
	return sight->busy || sight->overdue;
}

static inline bool gpurt_sight_ready(const struct gpurt_sight *sight)
{
	return gpurt_sight_running(sight) || sight->waiting;
}

static inline void gpurt_queue_notify(struct gpurt_queue *queue, enum gpurt_event event)
{
	struct gpurt_engine *engine = queue->flow->engine;

	engine->device->notify(queue->ctx, engine->id, event);
}

static inline void gpurt_count(struct gpurt_context *ctx, enum gpurt_counter counter, u64 amount)
{
	ctx->counters[counter] += amount;
	ctx->vgpu->counters[counter] += amount;
}

/* A table of these ends with an entry that has no name. */
struct gpurt_value_spec {
	const char *name;
	u64 min;
	u64 max;
	u64 initial;
};

/* values.c */
extern const struct gpurt_value_spec gpurt_setting_specs[], gpurt_param_specs[];
void gpurt_values_reset(u64 *values, const struct gpurt_value_spec *specs);
int gpurt_values_import(u64 *values, const struct gpurt_value_spec *specs,
			const struct gpurt_values *arg);
void gpurt_values_export(struct gpurt_values *arg, const u64 *values, u32 count);

/* arbiter.c */
const struct gpurt_policy *gpurt_policy_find(const struct gpurt_arbiter *arb, const char *name);
struct gpurt_vgpu *gpurt_vgpu_bound(const struct gpurt_device *dev, u32 uid);

/* device.c */
void gpurt_device_account(struct gpurt_device *dev, u64 now);
void gpurt_device_size_slices(struct gpurt_device *dev);

/* vgpu.c */
void gpurt_vgpu_init_default(struct gpurt_vgpu *vgpu, struct gpurt_device *dev, u32 uid);

/* lane.c */
u64 gpurt_lanes_look(struct gpurt_queue *queue, struct gpurt_sight *sight, u64 now);
void gpurt_lanes_raise(struct gpurt_queue *queue, u64 now);
void gpurt_lanes_lower(struct gpurt_queue *queue, u64 now);
void gpurt_lanes_pass_waiting(struct gpurt_queue *queue);

/* queue.c */
void gpurt_queue_init(struct gpurt_queue *queue, struct gpurt_context *ctx,
		      struct gpurt_flow *flow, struct gpurt_engine_control *control, u64 now);
void gpurt_queue_exit(struct gpurt_queue *queue, u64 now);
void gpurt_queue_watch(struct gpurt_queue *queue);
void gpurt_queue_look(struct gpurt_queue *queue, u64 now);
void gpurt_queue_open(struct gpurt_queue *queue);
void gpurt_queue_close(struct gpurt_queue *queue, u64 now);

/* flow.c */
void gpurt_flow_init(struct gpurt_flow *flow, struct gpurt_vgpu *vgpu,
		     struct gpurt_engine *engine);
void gpurt_flow_configure(struct gpurt_flow *flow, u64 now);
void gpurt_flow_restart(struct gpurt_flow *flow, u64 now);
void gpurt_flow_update(struct gpurt_flow *flow, u64 now);
void gpurt_flow_set_wanting(struct gpurt_queue *queue, bool wants, u64 now);
void gpurt_flow_charge(struct gpurt_queue *queue, u64 ns, u64 now);
struct gpurt_queue *gpurt_flow_pick(struct gpurt_flow *flow, u64 now, u64 *until);

/* cap.c */
void gpurt_cap_set(struct gpurt_flow *flow, u32 cap, u64 now);
void gpurt_cap_charge(struct gpurt_flow *flow, u64 ns, u64 now);
u64 gpurt_cap_next_change(const struct gpurt_flow *flow);

/* engine.c */
void gpurt_engine_init(struct gpurt_engine *engine, struct gpurt_device *dev,
		       enum gpurt_engine_id id);
void gpurt_engine_account(struct gpurt_engine *engine, u64 now);
u64 gpurt_engine_run(struct gpurt_engine *engine, u64 now);
bool gpurt_engine_contended(const struct gpurt_queue *queue);
u32 gpurt_engine_longest_wait_us(const struct gpurt_engine *engine);

/* rescue.c */
void gpurt_rescue_start(struct gpurt_flow *flow, u64 now);
void gpurt_rescue(struct gpurt_flow *flow, u64 now);

/* poll.c */
u64 gpurt_poll_next(const struct gpurt_queue *queue, u64 now);

#endif
