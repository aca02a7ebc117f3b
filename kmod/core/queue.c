// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A queue's life on its engine: arriving, holding, lingering and falling asleep.
 *
 * A tenant that synchronises after each kernel is idle for a few microseconds between them.
 * Handing the engine over in that gap would give it one short kernel for each long one of
 * its rival, whatever their shares. So the engine is kept for an owner that has just gone
 * idle, at its own expense, unless its last two gaps were both too long to wait for.
 */
#include "internal.h"

/* Lingering is worth up to half of the slice that would take over, within this many lingers. */
#define MAX_LINGER_FACTOR	8

void gpurt_queue_watch(struct gpurt_queue *queue)
{
	if (list_empty(&queue->watch_node))
		list_add_tail(&queue->watch_node, &queue->flow->engine->watched);
}

static void set_asleep(struct gpurt_queue *queue, bool asleep)
{
	if (queue->asleep != asleep)
		WRITE_ONCE(queue->control->need_wakeup, asleep);
	queue->asleep = asleep;
}

static void go_idle(struct gpurt_queue *queue, u64 now)
{
	struct gpurt_engine *engine = queue->flow->engine;
	u64 linger_ns = engine->device->params[GPURT_PARAM_LINGER];

	queue->idle_ns = now;
	queue->lingering = false;
	if (queue != engine->owner || !gpurt_engine_contended(queue))
		return;

	linger_ns = clamp_t(u64, (u64)gpurt_engine_longest_wait_us(engine) * NSEC_PER_USEC / 2,
			    linger_ns, MAX_LINGER_FACTOR * linger_ns);
	queue->lingering = min(queue->gaps_ns[0], queue->gaps_ns[1]) <= linger_ns;
	queue->linger_end_ns = now + linger_ns;
}

static void end_gap(struct gpurt_queue *queue, u64 now)
{
	queue->gaps_ns[1] = queue->gaps_ns[0];
	queue->gaps_ns[0] = now - queue->idle_ns;
	queue->lingering = false;
}

static void set_overdue(struct gpurt_queue *queue, bool overdue, u64 now)
{
	if (!overdue) {
		queue->flow->nr_overdue--;
	} else if (!queue->flow->nr_overdue++) {
		gpurt_rescue_start(queue->flow, now);
		gpurt_count(queue->ctx, GPURT_COUNTER_OVERDUE, 1);
		gpurt_queue_notify(queue, GPURT_EVENT_OVERDUE);
	}
}

static void look_once(struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_sight was = queue->sight, *sight = &queue->sight;
	u64 finished_ns = gpurt_lanes_look(queue, &queue->sight, now);

	/* Behind a gate that stood open, a whole burst can come and go between two looks. */
	if (finished_ns && queue->mapped && !queue->holding)
		gpurt_flow_charge(queue, min(finished_ns, now - queue->looked_ns), now);
	queue->looked_ns = now;

	if (sight->overdue != was.overdue)
		set_overdue(queue, sight->overdue, now);
	if (!gpurt_sight_ready(&was) && (gpurt_sight_ready(sight) || finished_ns)) {
		end_gap(queue, now);
		gpurt_queue_notify(queue, GPURT_EVENT_ARRIVE);
	}
	if (!gpurt_sight_running(sight) && (gpurt_sight_running(&was) || finished_ns))
		gpurt_queue_notify(queue, GPURT_EVENT_DONE);

	if (!gpurt_sight_ready(sight) && (gpurt_sight_ready(&was) || finished_ns))
		go_idle(queue, now);
	else if (!queue->open || now >= queue->linger_end_ns)
		queue->lingering = false;
}

static bool has_nothing(const struct gpurt_queue *queue)
{
	return !gpurt_sight_ready(&queue->sight) && !queue->sight.expected && !queue->lingering;
}

/* Brings the queue up to date with its lanes. */
void gpurt_queue_look(struct gpurt_queue *queue, u64 now)
{
	look_once(queue, now);
	if (has_nothing(queue) && !queue->asleep) {
		set_asleep(queue, true);
		/* Either the client sees need_wakeup, or we see what it has submitted. */
		virt_mb();
		look_once(queue, now);
	}
	set_asleep(queue, has_nothing(queue));
	gpurt_flow_set_wanting(queue, queue->sight.busy || queue->sight.waiting || queue->lingering,
			       now);
}

void gpurt_queue_open(struct gpurt_queue *queue)
{
	queue->open = true;
	gpurt_count(queue->ctx, GPURT_COUNTER_GRANTS, 1);
	gpurt_queue_notify(queue, GPURT_EVENT_GRANT);
	gpurt_queue_watch(queue);
}

void gpurt_queue_close(struct gpurt_queue *queue, u64 now)
{
	struct gpurt_engine *engine = queue->flow->engine;

	if (!queue->open)
		return;
	gpurt_queue_watch(queue);
	gpurt_queue_look(queue, now);
	gpurt_lanes_lower(queue, now);
	gpurt_queue_look(queue, now);

	if (gpurt_sight_ready(&queue->sight))
		gpurt_queue_notify(queue, GPURT_EVENT_PREEMPT);
	if (engine->owner == queue)
		engine->owner = NULL;
	queue->open = false;
	queue->drain_end_ns = queue->sight.overdue_ns;
	gpurt_queue_look(queue, now);
}

void gpurt_queue_init(struct gpurt_queue *queue, struct gpurt_context *ctx,
		      struct gpurt_flow *flow, struct gpurt_engine_control *control, u64 now)
{
	u32 i;

	queue->ctx = ctx;
	queue->flow = flow;
	queue->control = control;
	queue->mapped = ctx->flags & GPURT_ATTACH_GATE;
	queue->looked_ns = now;
	queue->idle_ns = now;
	INIT_LIST_HEAD(&queue->watch_node);
	INIT_LIST_HEAD(&queue->flow_node);

	/* The page may have been in use under an earlier arbiter. */
	for (i = 0; i < GPURT_LANES; i++) {
		u32 done = GPURT_MARK_DONE(READ_ONCE(control->lanes[i].mark));

		queue->lanes[i] = (struct gpurt_lane){ done, done, done, done, done, now };
		WRITE_ONCE(control->lanes[i].gate, done);
	}
	WRITE_ONCE(control->need_wakeup, 0);
	gpurt_queue_watch(queue);
}

void gpurt_queue_exit(struct gpurt_queue *queue, u64 now)
{
	gpurt_queue_close(queue, now);
	if (queue->sight.overdue)
		set_overdue(queue, false, now);
	if (queue->holding)
		queue->flow->engine->nr_holders--;
	gpurt_flow_set_wanting(queue, false, now);
	list_del_init(&queue->watch_node);
}
