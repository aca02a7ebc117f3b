// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A queue's life on its engine: arriving, holding, lingering and falling asleep.
 *
 * A tenant that synchronises after each kernel is idle for a few microseconds between them.
 * Handing the engine over in that gap would give it one short kernel for each long one of
 * its rival, whatever their shares. So the engine is kept for an owner that has just gone
 * idle, at its own expense, unless its last two gaps were both too long to wait for, or its
 * job is over: it has marked the end, or what comes next belongs to its next period. A rider's
 * seat is kept likewise.
 *
 * With no rival there is nothing to keep or charge. The queue is only watched for that long,
 * which spares its next launch a kick.
 */
#include "internal.h"

void gpurt_queue_watch(struct gpurt_queue *queue)
{
	if (list_empty(&queue->watch_node))
		list_add_tail(&queue->watch_node, &queue->flow->engine->watched);
}

static void set_asleep(struct gpurt_queue *queue, bool asleep, u64 now)
{
	if (queue->asleep == asleep)
		return;
	WRITE_ONCE(queue->control->need_wakeup, asleep);
	queue->asleep = asleep;
	queue->stirred_ns = now;
}

static void go_idle(struct gpurt_queue *queue, u64 now)
{
	struct gpurt_engine *engine = queue->flow->engine;
	const struct gpurt_queue *rival = gpurt_engine_rival(queue);
	u64 linger_ns = engine->device->params[GPURT_PARAM_LINGER];
	bool returns;

	/* A higher priority has no share to lose, and would pay nothing for a longer wait. */
	if (rival && rival->flow->entity.priority >= queue->flow->entity.priority)
		linger_ns = clamp_t(u64, (u64)rival->sight.waiting_us * NSEC_PER_USEC / 2,
				    linger_ns, GPURT_MAX_LINGER_FACTOR * linger_ns);
	returns = gpurt_queue_has_turn(queue) &&
		  min(queue->gaps_ns[0], queue->gaps_ns[1]) <= linger_ns &&
		  !gpurt_phase_due_by(queue->flow, now + linger_ns, now);

	queue->idle_ns = now;
	queue->stirred_ns = now;
	queue->linger_end_ns = now + linger_ns;
	queue->lingering = returns && gpurt_engine_contended(queue);
	queue->dozing = returns && queue->mapped && !queue->lingering;
}

static void stop_waiting(struct gpurt_queue *queue)
{
	queue->lingering = false;
	queue->dozing = false;
}

static void end_gap(struct gpurt_queue *queue, u64 now)
{
	queue->gaps_ns[1] = queue->gaps_ns[0];
	queue->gaps_ns[0] = now - queue->idle_ns;
	stop_waiting(queue);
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

static void finish(struct gpurt_queue *queue, u64 now)
{
	struct gpurt_engine *engine = queue->flow->engine;

	gpurt_queue_notify(queue, GPURT_EVENT_DONE);
	if (engine->device->policy->done)
		engine->device->policy->done(&queue->flow->entity, now);
	/* Its gates stand no further than the slice that has ended. */
	if (queue == engine->owner && gpurt_policy_has(engine, GPURT_POLICY_SLICE_BY_SLICE)) {
		engine->owner = NULL;
		queue->open = false;
	}
}

static void look_once(struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_sight was = queue->sight, *sight = &queue->sight;
	u64 finished_ns = gpurt_lanes_look(queue, &queue->sight, now);

	/* Behind a gate that stood open, a whole burst can come and go between two looks. */
	if (finished_ns && queue->mapped && !queue->holding)
		gpurt_account_burst(queue, min(finished_ns, now - queue->looked_ns), now);
	queue->looked_ns = now;

	gpurt_stop_look(queue, now);
	if (sight->overdue != was.overdue)
		set_overdue(queue, sight->overdue, now);
	if (!gpurt_sight_ready(&was) && (gpurt_sight_ready(sight) || finished_ns)) {
		end_gap(queue, now);
		gpurt_job_infer(queue, now);
		gpurt_queue_notify(queue, GPURT_EVENT_ARRIVE);
	}
	if (!gpurt_sight_running(sight) && (gpurt_sight_running(&was) || finished_ns))
		finish(queue, now);

	if (!gpurt_sight_ready(sight) && (gpurt_sight_ready(&was) || finished_ns))
		go_idle(queue, now);
	if (!queue->open || now >= queue->linger_end_ns || queue->ctx->between_jobs)
		stop_waiting(queue);
}

static bool has_nothing(const struct gpurt_queue *queue)
{
	return !gpurt_sight_ready(&queue->sight) && !queue->sight.expected &&
	       !queue->lingering && !queue->dozing;
}

static bool wants_engine(const struct gpurt_queue *queue)
{
	return queue->sight.busy || queue->lingering ||
	       (queue->sight.waiting && list_empty(&queue->deferred_node));
}

/* Brings the queue up to date with its lanes. */
void gpurt_queue_look(struct gpurt_queue *queue, u64 now)
{
	look_once(queue, now);
	if (has_nothing(queue) && !queue->asleep) {
		set_asleep(queue, true, now);
		/* Either the client sees need_wakeup, or we see what it has submitted. */
		virt_mb();
		look_once(queue, now);
	}
	set_asleep(queue, has_nothing(queue), now);
	gpurt_flow_set_wanting(queue, wants_engine(queue), now);
}

/* Starts or stops the charging, and the count of its waiting time. */
void gpurt_queue_set_holding(struct gpurt_queue *queue, bool holding, u64 now)
{
	queue->flow->engine->nr_holders += holding - queue->holding;
	queue->holding = holding;
	gpurt_count(queue->ctx, GPURT_COUNTER_WAIT_NS, now - min(now, queue->waiting_ns));
	queue->waiting_ns = queue->sight.waiting && !holding ? now : GPURT_NEVER;
}

void gpurt_queue_open(struct gpurt_queue *queue)
{
	gpurt_stop_end(queue, queue->flow->engine->accounted_ns);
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
	if (engine->standby == queue)
		engine->standby = NULL;
	queue->open = false;
	queue->drain_end_ns = queue->sight.overdue_ns;
	gpurt_queue_look(queue, now);
}

void gpurt_queue_init(struct gpurt_queue *queue, struct gpurt_context *ctx,
		      enum gpurt_engine_id id, struct gpurt_engine_control *control, u64 now)
{
	u32 i;

	queue->ctx = ctx;
	queue->id = id;
	queue->flow = gpurt_flow_for(ctx->vgpu, id);
	queue->control = control;
	queue->mapped = ctx->flags & GPURT_ATTACH_GATE;
	queue->looked_ns = now;
	queue->idle_ns = now;
	queue->stirred_ns = now;
	queue->waiting_ns = GPURT_NEVER;
	queue->watchdog.stuck_ns = GPURT_NEVER;
	queue->stop.asked_ns = GPURT_NEVER;
	INIT_LIST_HEAD(&queue->deferred_node);
	INIT_LIST_HEAD(&queue->watch_node);
	INIT_LIST_HEAD(&queue->ride.node);
	INIT_LIST_HEAD(&queue->place.node);

	/* The page may have been in use under an earlier arbiter. */
	for (i = 0; i < GPURT_LANES; i++) {
		u32 done = GPURT_MARK_DONE(READ_ONCE(control->lanes[i].mark));

		queue->lanes[i] = (struct gpurt_lane){ done, done, done, done, done, now, 0 };
		WRITE_ONCE(control->lanes[i].gate, done);
	}
	WRITE_ONCE(control->need_wakeup, 0);
	gpurt_queue_watch(queue);
}

/* Leaves the engine. The lanes stay as they are, so that the queue can join one again. */
void gpurt_queue_exit(struct gpurt_queue *queue, u64 now)
{
	gpurt_queue_close(queue, now);
	gpurt_funnel_exit(queue, now);
	if (queue->sight.overdue)
		set_overdue(queue, false, now);
	queue->sight.overdue = false;
	gpurt_queue_set_holding(queue, false, now);
	gpurt_flow_set_wanting(queue, false, now);
	list_del_init(&queue->deferred_node);
	list_del_init(&queue->watch_node);
}
