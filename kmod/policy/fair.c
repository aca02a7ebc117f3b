// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * fair: the highest priority first, and within a priority the least virtual time.
 *
 * A flow's virtual time grows by what it is charged, divided by its weight. It keeps the
 * engine until it is a quantum ahead of a rival. With weights of 75 and 25 and a quantum of
 * 4 ms, turns are 16 ms and 5.3 ms. If the second overruns by 6 ms, the first's next turn is
 * 18 ms longer.
 *
 * Each priority has a clock that follows the least virtual time of those who want the
 * engine. A flow that wakes starts at most CREDIT_NS behind it, so time that it left to
 * others is no debt of theirs. The clock catches up at a bounded rate rather than at once:
 * a flow that is owed time does not forfeit it by pausing for a moment.
 */
#include "builtin.h"
#include "core/env.h"

/* Enough for a sleeper to run at once, and a third of a point in a run of three seconds. */
#define CREDIT_NS	(10 * NSEC_PER_MSEC)
#define CATCH_UP_RATE	2

struct fair_flow {
	u64 vtime;
	u32 remainder_ns;
};

struct fair_engine {
	u64 clock[GPURT_MAX_PRIORITY + 1];
};

static_assert(sizeof(struct fair_flow) <= GPURT_FLOW_POLICY_WORDS * sizeof(u64), "no room");
static_assert(sizeof(struct fair_engine) <= GPURT_ENGINE_POLICY_WORDS * sizeof(u64), "no room");

static struct fair_flow *fair_of(struct gpurt_flow *flow)
{
	return (struct fair_flow *)flow->policy_data;
}

static u64 *clock_of(struct gpurt_flow *flow)
{
	return &((struct fair_engine *)flow->engine->policy_data)->clock[flow->priority];
}

static void fair_wake(struct gpurt_flow *flow, u64 now)
{
	u64 credit = div_u64(CREDIT_NS, flow->weight), clock = *clock_of(flow);

	if (fair_of(flow)->vtime + credit < clock)
		fair_of(flow)->vtime = clock - credit;
}

static void fair_charge(struct gpurt_flow *flow, u64 ns)
{
	struct fair_flow *fair = fair_of(flow);
	u64 step = div_u64_rem(ns + fair->remainder_ns, flow->weight, &fair->remainder_ns);
	u64 *clock = clock_of(flow), target;
	struct gpurt_flow *other;

	fair->vtime += step;
	target = min(fair->vtime, *clock + CATCH_UP_RATE * step);
	list_for_each_entry(other, &flow->engine->eligible, engine_node)
		if (other->priority == flow->priority)
			target = min(target, fair_of(other)->vtime);
	*clock = max(*clock, target);
}

static bool goes_before(struct gpurt_flow *a, struct gpurt_flow *b)
{
	if (a->priority != b->priority)
		return a->priority > b->priority;
	return fair_of(a)->vtime < fair_of(b)->vtime;
}

static struct gpurt_flow *fair_pick(struct gpurt_engine *engine, struct gpurt_flow *running,
				    u64 now, u64 *until)
{
	struct gpurt_flow *flow, *rival = NULL;
	u64 limit;

	list_for_each_entry(flow, &engine->eligible, engine_node)
		if (flow != running && (!rival || goes_before(flow, rival)))
			rival = flow;
	if (!running || !rival)
		return running ?: rival;
	if (running->priority != rival->priority)
		return goes_before(running, rival) ? running : rival;

	limit = fair_of(rival)->vtime +
		div_u64(engine->device->params[GPURT_PARAM_QUANTUM], running->weight);
	if (fair_of(running)->vtime >= limit)
		return rival;
	*until = now + min_t(u64, limit - fair_of(running)->vtime, NSEC_PER_SEC) * running->weight;
	return running;
}

static bool fair_preempts(const struct gpurt_flow *flow, const struct gpurt_flow *holder)
{
	return flow->priority > holder->priority;
}

const struct gpurt_policy gpurt_policy_fair = {
	.name		= "fair",
	.pick		= fair_pick,
	.preempts	= fair_preempts,
	.wake		= fair_wake,
	.charge		= fair_charge,
};
