// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * One round of scheduling: charge the holders, look at the watched queues, ask the policy,
 * move the gates, and work out when to come back.
 */
#include "internal.h"

void gpurt_engine_init(struct gpurt_engine *engine, struct gpurt_device *dev,
		       enum gpurt_engine_id id)
{
	engine->device = dev;
	engine->id = id;
	INIT_LIST_HEAD(&engine->eligible);
	INIT_LIST_HEAD(&engine->throttled);
	INIT_LIST_HEAD(&engine->watched);
}

void gpurt_engine_account(struct gpurt_engine *engine, u64 now)
{
	u64 part_ns, elapsed_ns = now - engine->accounted_ns;
	struct gpurt_queue *queue;
	u32 nr_busy = 0;

	engine->accounted_ns = now;
	if (!engine->nr_holders || !elapsed_ns)
		return;
	part_ns = div_u64(elapsed_ns, engine->nr_holders);
	list_for_each_entry(queue, &engine->watched, watch_node)
		nr_busy += queue->holding && !queue->sight.overdue;

	list_for_each_entry(queue, &engine->watched, watch_node) {
		if (!queue->holding)
			continue;
		/* An overdue holder may be using nothing, and must not loosen the others' caps. */
		if (!queue->sight.overdue)
			gpurt_cap_charge(queue->flow, div_u64(elapsed_ns, nr_busy) - part_ns, now);
		gpurt_flow_charge(queue, part_ns, now);
	}
}

/* Whether time that @queue holds is time that another queue, or its own cap, could use. */
bool gpurt_engine_contended(const struct gpurt_queue *queue)
{
	const struct gpurt_engine *engine = queue->flow->engine;
	struct gpurt_queue *other;
	struct gpurt_flow *flow;

	if (!gpurt_arbitrated(engine))
		return false;
	list_for_each_entry(flow, &engine->eligible, engine_node)
		list_for_each_entry(other, &flow->queues, flow_node)
			if (other != queue)
				return true;
	return queue->flow->cap;
}

u32 gpurt_engine_longest_wait_us(const struct gpurt_engine *engine)
{
	struct gpurt_queue *queue;
	struct gpurt_flow *flow;
	u32 longest_us = 0;

	list_for_each_entry(flow, &engine->eligible, engine_node)
		list_for_each_entry(queue, &flow->queues, flow_node)
			longest_us = max(longest_us, queue->sight.waiting_us);
	return longest_us;
}

static void resume_throttled(struct gpurt_engine *engine, u64 now)
{
	struct gpurt_flow *flow, *next;

	list_for_each_entry_safe(flow, next, &engine->throttled, engine_node)
		if (now >= gpurt_cap_next_change(flow))
			gpurt_flow_update(flow, now);
}

static bool must_wait(const struct gpurt_queue *next)
{
	const struct gpurt_engine *engine = next->flow->engine;
	const struct gpurt_policy *policy = engine->device->policy;
	struct gpurt_queue *queue;

	list_for_each_entry(queue, &engine->watched, watch_node)
		if (queue != next && queue->sight.busy &&
		    !(policy->preempts && policy->preempts(next->flow, queue->flow)))
			return true;
	return false;
}

/* Decides who owns the engine. Returns when the decision expires. */
static u64 choose_owner(struct gpurt_engine *engine, u64 now)
{
	struct gpurt_queue *owner = engine->owner, *next;
	struct gpurt_flow *flow = owner && owner->flow->eligible ? owner->flow : NULL;
	u64 until = GPURT_NEVER;

	if (list_empty(&engine->eligible)) {
		if (owner && owner->flow->throttled)
			gpurt_queue_close(owner, now);
		return until;
	}

	flow = engine->device->policy->pick(engine, flow, now, &until);
	next = gpurt_flow_pick(flow, now, &until);
	if (next == owner)
		return until;

	if (owner)
		gpurt_queue_close(owner, now);
	if (must_wait(next))
		return until;
	engine->owner = next;
	gpurt_queue_open(next);
	/* Only now can the policy say how long the new turn is. */
	return now;
}

static void open_all(struct gpurt_engine *engine)
{
	struct gpurt_queue *queue;

	list_for_each_entry(queue, &engine->watched, watch_node)
		if (!queue->open)
			gpurt_queue_open(queue);
}

/* Acts on the decision for one queue. Returns when it next needs the arbiter. */
static u64 settle(struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_sight *sight = &queue->sight;
	struct gpurt_flow *flow = queue->flow;
	bool holding;
	u64 next;

	if (queue->open)
		gpurt_lanes_raise(queue, now);
	if (sight->waiting)
		gpurt_queue_look(queue, now);

	holding = gpurt_sight_running(sight) || queue->lingering ||
		  (queue->open && sight->waiting);
	flow->engine->nr_holders += holding - queue->holding;
	queue->holding = holding;

	/* What sleeps will kick, and what waits at closed gates cannot change. */
	if (queue->asleep || (sight->waiting && !holding)) {
		list_del_init(&queue->watch_node);
		return GPURT_NEVER;
	}

	next = gpurt_poll_next(queue, now);
	if (holding && !flow->throttled)
		next = min(next, gpurt_cap_next_change(flow));
	if (sight->overdue)
		next = min(next, flow->rescue_ns);
	return next;
}

u64 gpurt_engine_run(struct gpurt_engine *engine, u64 now)
{
	struct gpurt_queue *queue, *following;
	struct gpurt_flow *flow;
	u64 next = GPURT_NEVER;

	gpurt_engine_account(engine, now);
	list_for_each_entry(queue, &engine->watched, watch_node)
		gpurt_queue_look(queue, now);
	resume_throttled(engine, now);

	if (gpurt_arbitrated(engine))
		next = choose_owner(engine, now);
	else
		open_all(engine);
	list_for_each_entry(queue, &engine->watched, watch_node)
		if (queue->sight.overdue)
			gpurt_rescue(queue->flow, now);

	list_for_each_entry_safe(queue, following, &engine->watched, watch_node)
		next = min(next, settle(queue, now));
	list_for_each_entry(flow, &engine->throttled, engine_node)
		next = min(next, gpurt_cap_next_change(flow));

	/* The last look can take away the work of the queue that the others were waiting for. */
	if (!engine->nr_holders && !list_empty(&engine->eligible))
		return now;
	return next;
}
