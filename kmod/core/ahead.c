// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Look-ahead: start no slice that would still be running when a higher priority's next job
 * is released. That time is a queue's horizon. Positions count predicted time, so the owner's
 * gate stands where its lane should be at the horizon, and is corrected at every look.
 *
 * A queue whose next slice does not fit is deferred, and others may use the rest of the gap.
 * It comes back with the release, or when that is no longer expected. A slice that no recent
 * gap would hold starts right after a job has ended, where it does least harm.
 */
#include "internal.h"

/* How long after the end of a job is still right after it. */
#define PROMPT_NS	(200 * NSEC_PER_USEC)
/* A long gap is forgotten over a few dozen shorter ones. */
#define DECAY_DIVISOR	16

/* The flow above @priority whose release is expected first. */
static const struct gpurt_flow *next_release(const struct gpurt_engine *engine, u32 priority,
					     u64 now)
{
	struct gpurt_flow *flow, *following;

	if (!gpurt_policy_has(engine, GPURT_POLICY_PRIORITIES) ||
	    !engine->rq.params[GPURT_PARAM_LOOK_AHEAD] || priority >= engine->top_priority)
		return NULL;
	list_for_each_entry_safe(flow, following, &engine->periodic, phase.place.node) {
		if (now >= gpurt_phase_latest(flow))
			list_del_init(&flow->phase.place.node);
		else if (flow->entity.priority > priority)
			return flow;
	}
	return NULL;
}

static u64 room_ns(const struct gpurt_flow *urgent, u64 now)
{
	u64 release_ns = gpurt_phase_earliest(urgent);

	return release_ns - min_t(u64, release_ns, now + GPURT_GUARD_NS);
}

u64 gpurt_ahead_horizon(const struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_flow *flow = queue->flow;
	const struct gpurt_flow *urgent = next_release(flow->engine, flow->entity.priority, now);

	return urgent ? now + room_ns(urgent, now) : GPURT_NEVER;
}

/* @flow has run out of work, or has reached a limit. */
void gpurt_ahead_begin_gap(struct gpurt_flow *flow, u64 now)
{
	struct gpurt_engine *engine = flow->engine;
	const struct gpurt_flow *urgent;

	if (!flow->phase.in_job || !flow->entity.priority)
		return;
	flow->phase.in_job = false;
	engine->gap_priority = flow->entity.priority;
	urgent = next_release(engine, 0, now);
	engine->gap_ns = now;
	engine->resume_ns = 0;
	engine->longest_gap_ns -= engine->longest_gap_ns / DECAY_DIVISOR;
	if (urgent)
		engine->longest_gap_ns = max(engine->longest_gap_ns, room_ns(urgent, now));
}

static u64 waiting_ns(const struct gpurt_queue *queue)
{
	return (u64)queue->sight.waiting_us * NSEC_PER_USEC;
}

/*
 * Whether the queue's next slice may start although it does not fit. One that is deferred was
 * ahead of it in the policy's order, and must not lose the gaps that it would fit.
 */
bool gpurt_ahead_overruns(const struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_engine *engine = queue->flow->engine;

	return queue->sight.waiting && !queue->sight.busy && now <= engine->gap_ns + PROMPT_NS &&
	       queue->flow->entity.priority < engine->gap_priority &&
	       list_empty(&engine->deferred) &&
	       waiting_ns(queue) + GPURT_HANDOVER_NS > engine->longest_gap_ns;
}

/* Whether the queue has a slice to start for which @room is too little. */
static bool must_hold(const struct gpurt_queue *queue, u64 room, u64 now)
{
	u64 needed_ns = waiting_ns(queue) + (gpurt_queue_has_turn(queue) ? 0 : GPURT_HANDOVER_NS);

	return queue->sight.waiting && !queue->sight.busy && needed_ns > room &&
	       !gpurt_ahead_overruns(queue, now);
}

/* Whether the queue's next slice must not start. */
bool gpurt_ahead_holds_back(const struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_flow *flow = queue->flow;
	const struct gpurt_flow *urgent = next_release(flow->engine, flow->entity.priority, now);

	return urgent && must_hold(queue, room_ns(urgent, now), now);
}

static bool all_must_hold(const struct gpurt_engine *engine, u64 room, u64 now)
{
	struct gpurt_queue *queue;
	struct gpurt_flow *flow;

	list_for_each_entry(flow, &engine->rq.eligible, entity.node)
		list_for_each_entry(queue, &flow->queues, place.node)
			if (!must_hold(queue, room, now))
				return false;
	return true;
}

/*
 * Defers the queue if its next slice must not start, and returns whether it did. If nobody
 * else's may either, it pauses the engine, which spares deferring them one by one.
 */
bool gpurt_ahead_defer(struct gpurt_queue *queue, u64 now)
{
	struct gpurt_engine *engine = queue->flow->engine;
	const struct gpurt_flow *urgent;

	if (!queue->sight.waiting || queue->sight.busy)
		return false;
	urgent = next_release(engine, queue->flow->entity.priority, now);
	if (!urgent || !must_hold(queue, room_ns(urgent, now), now))
		return false;

	if (list_empty(&engine->deferred))
		engine->resume_ns = GPURT_NEVER;
	engine->resume_ns = min(engine->resume_ns, gpurt_phase_latest(urgent));
	list_move_tail(&queue->deferred_node, &engine->deferred);
	gpurt_queue_close(queue, now);
	gpurt_queue_look(queue, now);
	gpurt_queue_watch(queue);
	engine->paused = all_must_hold(engine, room_ns(urgent, now), now);
	return true;
}

void gpurt_ahead_resume(struct gpurt_engine *engine, u64 now)
{
	struct gpurt_queue *queue, *next;

	if (now < engine->resume_ns)
		return;
	list_for_each_entry_safe(queue, next, &engine->deferred, deferred_node) {
		list_del_init(&queue->deferred_node);
		gpurt_queue_watch(queue);
		gpurt_queue_look(queue, now);
	}
}
