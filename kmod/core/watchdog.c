// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * An overdue slice is charged, and holds up nobody. If it is still running after the
 * watchdog's time it counts as hung: that is reported once, and may cost its process its life.
 *
 * A process that is stopped cannot end its slice. So the host is asked several times on the
 * way, and the time starts anew whenever it says so.
 */
#include "internal.h"

/* A process that continues has at least seven eighths of the time left. */
#define LOOKS_PER_TIMEOUT	8

static bool must_kill(const struct gpurt_context *ctx)
{
	const struct gpurt_device *dev = ctx->vgpu->device;

	return dev->params[GPURT_PARAM_WATCHDOG_KILL] && dev->arbiter->host->task_kill &&
	       !ctx->killed;
}

static void bite(struct gpurt_queue *queue)
{
	struct gpurt_context *ctx = queue->ctx;

	if (queue->watchdog.reported_ns != queue->sight.stuck_ns) {
		queue->watchdog.reported_ns = queue->sight.stuck_ns;
		gpurt_count(ctx, GPURT_COUNTER_HUNG, 1);
		gpurt_queue_notify(queue, GPURT_EVENT_HUNG);
	}
	if (must_kill(ctx)) {
		ctx->killed = true;
		ctx->vgpu->device->arbiter->host->task_kill(ctx);
	}
}

/* Returns when it next has to be called for @queue. */
u64 gpurt_watchdog_check(struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_device *dev = queue->flow->engine->device;
	const struct gpurt_host *host = dev->arbiter->host;
	u64 timeout_ns = dev->params[GPURT_PARAM_WATCHDOG];
	u64 began_ns = queue->sight.stuck_ns, look_ns;
	struct gpurt_watchdog *dog = &queue->watchdog;

	if (began_ns == GPURT_NEVER || (began_ns == dog->reported_ns && !must_kill(queue->ctx)))
		return GPURT_NEVER;
	look_ns = min(max(began_ns, dog->looked_ns) + timeout_ns / LOOKS_PER_TIMEOUT,
		      max(began_ns, dog->stopped_ns) + timeout_ns);
	if (now < look_ns)
		return look_ns;

	dog->looked_ns = now;
	if (host->task_stopped && host->task_stopped(queue->ctx))
		dog->stopped_ns = now;
	if (now < max(began_ns, dog->stopped_ns) + timeout_ns)
		return min(now + timeout_ns / LOOKS_PER_TIMEOUT,
			   max(began_ns, dog->stopped_ns) + timeout_ns);
	bite(queue);
	return GPURT_NEVER;
}
