// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * An overdue slice is charged, and holds up nobody. If it stays overdue for the
 * watchdog's time it counts as hung: that is reported once, and may cost its process its life.
 *
 * A process that is stopped cannot end its slice. So the host is asked several times on the
 * way, and the time starts anew whenever it says so.
 */
#include "internal.h"

/* A process that continues has at least seven eighths of the time left. */
#define LOOKS_PER_TIMEOUT	8

/* Starts the time anew if the process is stopped. */
static void look(struct gpurt_queue *queue, const struct gpurt_host *host, u64 now)
{
	queue->watchdog.looked_ns = now;
	if (host->task_stopped && host->task_stopped(queue->ctx))
		queue->watchdog.since_ns = now;
}

static void bite(struct gpurt_queue *queue, const struct gpurt_host *host, bool kill)
{
	if (!queue->watchdog.reported) {
		queue->watchdog.reported = true;
		gpurt_count(queue->ctx, GPURT_COUNTER_HUNG, 1);
		gpurt_queue_notify(queue, GPURT_EVENT_HUNG);
	}
	if (kill) {
		queue->ctx->killed = true;
		host->task_kill(queue->ctx);
	}
}

static u64 next_look(const struct gpurt_watchdog *dog, u64 timeout_ns)
{
	return min(dog->looked_ns + timeout_ns / LOOKS_PER_TIMEOUT, dog->since_ns + timeout_ns);
}

/* Returns when it next has to be called for @queue. */
u64 gpurt_watchdog_check(struct gpurt_queue *queue, u64 now)
{
	const struct gpurt_device *dev = queue->flow->engine->device;
	const struct gpurt_host *host = dev->arbiter->host;
	struct gpurt_watchdog *dog = &queue->watchdog;
	u64 timeout_ns = dev->params[GPURT_PARAM_WATCHDOG];
	bool kill;

	if (dog->stuck_ns != queue->sight.stuck_ns)
		*dog = (struct gpurt_watchdog){ queue->sight.stuck_ns, now, now, false };
	kill = dev->params[GPURT_PARAM_WATCHDOG_KILL] && host->task_kill && !queue->ctx->killed;
	if (dog->stuck_ns == GPURT_NEVER || (dog->reported && !kill))
		return GPURT_NEVER;

	if (now >= next_look(dog, timeout_ns))
		look(queue, host, now);
	if (now < dog->since_ns + timeout_ns)
		return next_look(dog, timeout_ns);
	bite(queue, host, kill);
	return GPURT_NEVER;
}
