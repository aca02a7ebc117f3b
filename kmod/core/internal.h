/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the core's files share, and hosts do not see. */
#ifndef GPURT_CORE_INTERNAL_H
#define GPURT_CORE_INTERNAL_H

#include "core.h"
#include "timing.h"
#include "values.h"

/* Far beyond any card, and small enough that no total over contexts can overflow. */
#define GPURT_MAX_BYTES	BIT_ULL(50)

static inline u64 gpurt_excess(u64 a, u64 b)
{
	return a - min(a, b);
}

static inline bool gpurt_after(u32 a, u32 b)
{
	return (s32)(a - b) > 0;
}

static inline bool gpurt_terminated(const char *string, size_t size)
{
	return memchr(string, 0, size);
}

/* Fills the whole of @to, so that nothing stale leaves with it. */
static inline void gpurt_copy_string(char *to, const char *from, size_t size)
{
	memset(to, 0, size);
	memcpy(to, from, strnlen(from, size - 1));
}

static inline void gpurt_copy_name(char to[GPURT_NAME_SIZE], const char *from)
{
	gpurt_copy_string(to, from, GPURT_NAME_SIZE);
}

static inline bool gpurt_arbitrated(const struct gpurt_engine *engine)
{
	return engine->device->policy->pick;
}

static inline bool gpurt_policy_has(const struct gpurt_engine *engine, u32 flag)
{
	return engine->device->policy->flags & flag;
}

static inline struct gpurt_flow *gpurt_flow_of(struct gpurt_entity *entity)
{
	return container_of(entity, struct gpurt_flow, entity);
}

static inline bool gpurt_flow_limited(const struct gpurt_flow *flow)
{
	return flow->cap.percent || flow->budget.amount_ns;
}

static inline bool gpurt_sight_running(const struct gpurt_sight *sight)
{
	return sight->busy || sight->overdue;
}

static inline bool gpurt_sight_ready(const struct gpurt_sight *sight)
{
	return gpurt_sight_running(sight) || sight->waiting;
}

static inline bool gpurt_queue_rides(const struct gpurt_queue *queue)
{
	return queue->open && !list_empty(&queue->ride.node);
}

static inline bool gpurt_queue_has_turn(const struct gpurt_queue *queue)
{
	return queue == queue->flow->engine->owner || gpurt_queue_rides(queue);
}

static inline void gpurt_queue_notify(struct gpurt_queue *queue, enum gpurt_event event)
{
	queue->flow->engine->device->arbiter->host->notify(queue->ctx, queue->id, event);
}

static inline void gpurt_count(struct gpurt_context *ctx, enum gpurt_counter counter, u64 amount)
{
	ctx->counters[counter] += amount;
	ctx->vgpu->counters[counter] += amount;
}

/* What evictions can take from it. */
static inline u64 gpurt_tenure_movable(const struct gpurt_tenure *tenure)
{
	return tenure->order.flags & GPURT_ORDER_SWAPPABLE ? tenure->movable_bytes : 0;
}

/* What it has on the device. */
static inline u64 gpurt_tenure_held(const struct gpurt_context *ctx)
{
	return gpurt_excess(ctx->counters[GPURT_COUNTER_MEMORY],
			    ctx->counters[GPURT_COUNTER_SWAPPED]);
}

/* How long the line waits for a victim or a claimant that does nothing. */
static inline u64 gpurt_patience(const struct gpurt_device *dev)
{
	return dev->params[GPURT_PARAM_WATCHDOG] / 4;
}

/* values.c. A table ends after @count entries; one without a name is not in use. */
void gpurt_values_reset(u64 *values, const struct gpurt_value_spec *specs, u32 count);
u64 gpurt_values_known(const struct gpurt_value_spec *specs, u32 count);
int gpurt_values_import(u64 *values, const struct gpurt_value_spec *specs, u64 mask,
			const u64 *given);
void gpurt_values_export(struct gpurt_values *arg, const u64 *values, u64 mask);

/* arbiter.c. The first context of the vGPU @name whose id is at least @id. */
int gpurt_context_find(const struct gpurt_arbiter *arb, const char *name, u64 id,
		       struct gpurt_context **ctx);

/* access.c */
bool gpurt_cgroup_valid(const char *path);
int gpurt_vgpu_check_join(const struct gpurt_vgpu *vgpu, const struct gpurt_caller *caller);

/* policy.c */
const struct gpurt_policy *gpurt_policy_find(const struct gpurt_arbiter *arb, const char *name);
bool gpurt_policy_admits(struct gpurt_device *dev, const struct gpurt_policy *policy);
struct gpurt_flow *gpurt_policy_pick(struct gpurt_engine *engine, u64 now, u64 *until);

/* device.c */
void gpurt_device_account(struct gpurt_device *dev, u64 now);
void gpurt_device_survey(struct gpurt_device *dev);
void gpurt_device_restart(struct gpurt_device *dev, u64 now);
struct gpurt_flow *gpurt_flow_for(struct gpurt_vgpu *vgpu, enum gpurt_engine_id id);

/* vgpu.c */
void gpurt_vgpu_init_default(struct gpurt_vgpu *vgpu, struct gpurt_device *dev, u32 uid);

/* context.c */
u64 gpurt_context_waiting_ns(const struct gpurt_context *ctx);

/* shm.c */
void gpurt_shm_bequeath(struct gpurt_vgpu *vgpu);

/* job.c */
void gpurt_job_infer(struct gpurt_queue *queue, u64 now);

/* lane.c */
u64 gpurt_lanes_look(struct gpurt_queue *queue, struct gpurt_sight *sight, u64 now);
bool gpurt_lanes_moved(const struct gpurt_queue *queue);
void gpurt_lanes_raise(struct gpurt_queue *queue, u64 horizon, u64 now);
void gpurt_lanes_lower(struct gpurt_queue *queue, u64 now);
void gpurt_lanes_pass_waiting(struct gpurt_queue *queue);

/* queue.c */
void gpurt_queue_init(struct gpurt_queue *queue, struct gpurt_context *ctx,
		      enum gpurt_engine_id id, struct gpurt_engine_control *control, u64 now);
void gpurt_queue_exit(struct gpurt_queue *queue, u64 now);
void gpurt_queue_watch(struct gpurt_queue *queue);
void gpurt_queue_look(struct gpurt_queue *queue, u64 now);
void gpurt_queue_set_holding(struct gpurt_queue *queue, bool holding, u64 now);
void gpurt_queue_open(struct gpurt_queue *queue);
void gpurt_queue_close(struct gpurt_queue *queue, u64 now);

/* flow.c */
void gpurt_flow_init(struct gpurt_flow *flow, struct gpurt_vgpu *vgpu,
		     struct gpurt_engine *engine);
bool gpurt_flow_describe(struct gpurt_flow *flow, const u64 *settings);
void gpurt_flow_limit(struct gpurt_flow *flow, u64 now);
void gpurt_flow_restart(struct gpurt_flow *flow, u64 now);
void gpurt_flow_update(struct gpurt_flow *flow, u64 now);
u64 gpurt_flow_next_change(const struct gpurt_flow *flow, u64 now);
void gpurt_flow_set_wanting(struct gpurt_queue *queue, bool wants, u64 now);
void gpurt_flow_serve(struct gpurt_queue *queue, u64 ns, u64 now);
void gpurt_flow_spend(struct gpurt_flow *flow, u64 ns, u64 now);

/* account.c */
void gpurt_engine_account(struct gpurt_engine *engine, u64 now);
void gpurt_account_burst(struct gpurt_queue *queue, u64 ns, u64 now);

/* sibling.c */
void gpurt_sibling_wake(struct gpurt_queue *queue, u64 now);
void gpurt_sibling_charge(struct gpurt_queue *queue, u64 ns);
struct gpurt_queue *gpurt_sibling_pick(struct gpurt_flow *flow, u64 now, u64 *until);

/* cap.c */
void gpurt_cap_set(struct gpurt_flow *flow, u32 percent, u64 now);
void gpurt_cap_charge(struct gpurt_flow *flow, u64 ns, u64 now);
u64 gpurt_cap_next_change(const struct gpurt_flow *flow);

/* budget.c */
void gpurt_budget_charge(struct gpurt_flow *flow, u64 ns, u64 now);
bool gpurt_budget_spent(const struct gpurt_flow *flow);
u64 gpurt_budget_next_change(const struct gpurt_flow *flow, u64 now);

/* phase.c */
bool gpurt_phase_arrive(struct gpurt_flow *flow, u64 now);
void gpurt_phase_forget(struct gpurt_flow *flow);
u64 gpurt_phase_earliest(const struct gpurt_flow *flow);
u64 gpurt_phase_latest(const struct gpurt_flow *flow);
bool gpurt_phase_due_by(const struct gpurt_flow *flow, u64 time, u64 now);

/* ahead.c */
u64 gpurt_ahead_horizon(const struct gpurt_queue *queue, u64 now);
bool gpurt_ahead_overruns(const struct gpurt_queue *queue, u64 now);
void gpurt_ahead_begin_gap(struct gpurt_flow *flow, u64 now);
bool gpurt_ahead_holds_back(const struct gpurt_queue *queue, u64 now);
bool gpurt_ahead_defer(struct gpurt_queue *queue, u64 now);
void gpurt_ahead_resume(struct gpurt_engine *engine, u64 now);

/* engine.c */
void gpurt_engine_init(struct gpurt_engine *engine, struct gpurt_device *dev,
		       enum gpurt_engine_id id);
void gpurt_engine_look_back(struct gpurt_queue *queue, u64 then, u64 now);
u64 gpurt_engine_run(struct gpurt_engine *engine, u64 now);
const struct gpurt_queue *gpurt_engine_rival(const struct gpurt_queue *queue);
bool gpurt_engine_contended(const struct gpurt_queue *queue);

/* owner.c */
u64 gpurt_owner_choose(struct gpurt_engine *engine, u64 now);

/* funnel.c */
bool gpurt_funnel_mates(const struct gpurt_queue *queue, const struct gpurt_queue *other);
bool gpurt_funnel_overlaps(const struct gpurt_queue *queue);
bool gpurt_funnel_has_room(const struct gpurt_queue *next);
void gpurt_funnel_choose(struct gpurt_engine *engine, struct gpurt_queue *next, u64 now);
void gpurt_funnel_board(struct gpurt_queue *owner);
void gpurt_funnel_charge(struct gpurt_queue *queue, u64 ns);
void gpurt_funnel_exit(struct gpurt_queue *queue, u64 now);

/* rescue.c */
void gpurt_rescue_start(struct gpurt_flow *flow, u64 now);
void gpurt_rescue(struct gpurt_flow *flow, u64 now);

/* stop.c */
void gpurt_stop_init(struct gpurt_queue *queue, struct gpurt_stop_control *control);
void gpurt_stop_survey(struct gpurt_device *dev);
void gpurt_stop_holders(struct gpurt_engine *engine, const struct gpurt_queue *next, u64 now);
void gpurt_stop_look(struct gpurt_queue *queue, u64 now);
void gpurt_stop_end(struct gpurt_queue *queue, u64 now);

/* watchdog.c */
u64 gpurt_watchdog_check(struct gpurt_queue *queue, u64 now);

/* tenure.c */
void gpurt_tenure_init(struct gpurt_context *ctx, u64 now);
void gpurt_tenure_exit(struct gpurt_context *ctx, u64 now);
void gpurt_tenure_describe(struct gpurt_context *ctx);
void gpurt_tenure_notify(struct gpurt_context *ctx);

/* room.c */
void gpurt_room_init(struct gpurt_room *room);
void gpurt_room_claim(struct gpurt_context *ctx, enum gpurt_claim claim, u64 now);
void gpurt_room_end_turn(struct gpurt_context *ctx, u64 now);
void gpurt_room_freed(struct gpurt_context *ctx, u64 bytes);
u64 gpurt_room_run(struct gpurt_device *dev, u64 now);

/* victim.c */
bool gpurt_turn_lasts(const struct gpurt_context *ctx, u64 now);
bool gpurt_victim_at_work(const struct gpurt_context *ctx, u64 now);
bool gpurt_victim_stalled(const struct gpurt_context *ctx, u64 now);
bool gpurt_victim_lost(const struct gpurt_context *ctx, u64 now);
void gpurt_victim_release(struct gpurt_context *ctx);
void gpurt_victims_survey(const struct gpurt_context *claimant, struct gpurt_supply *supply,
			  u64 now);
void gpurt_victims_order(const struct gpurt_context *claimant, u64 bytes, u64 now);

/* poll.c */
u64 gpurt_poll_next(const struct gpurt_queue *queue, u64 now);

#endif
