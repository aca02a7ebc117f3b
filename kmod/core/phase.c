// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Learns when a periodic flow's work arrives. Nothing comes sooner than it is released, but
 * anything can delay it. So an early arrival moves the phase at once, a late one moves it a
 * little, and one that is far off moves it only if the next is far off too.
 */
#include "internal.h"

#define LATE_DIVISOR	4
/* One early arrival is forgotten within a few dozen periods. */
#define DECAY_DIVISOR	16

static u64 tolerance_ns(const struct gpurt_flow *flow)
{
	return flow->entity.period_ns / GPURT_TOLERANCE_DIVISOR;
}

/* Returns the point of the grid to which the release at @now belongs. */
static u64 follow(struct gpurt_phase *phase, u64 period_ns, u64 tolerance, u64 now)
{
	bool strayed = phase->strayed;

	phase->strayed = false;
	phase->early_ns -= phase->early_ns / DECAY_DIVISOR;
	if (now < phase->next_ns) {
		phase->early_ns = max(phase->early_ns, phase->next_ns - now);
		return now;
	}
	if (now - phase->next_ns < tolerance)
		return phase->next_ns + (now - phase->next_ns) / LATE_DIVISOR;
	if (strayed || now - phase->next_ns >= period_ns - tolerance)
		return now;
	phase->strayed = true;
	return phase->next_ns;
}

/* Work has arrived. Returns whether it begins a period, or belongs to the job before. */
bool gpurt_phase_arrive(struct gpurt_flow *flow, u64 now)
{
	struct gpurt_phase *phase = &flow->phase;
	u64 period_ns = flow->entity.period_ns;
	bool early = now + tolerance_ns(flow) < phase->next_ns;

	if (early && !phase->announced)
		return false;
	phase->announced = false;
	phase->in_job = true;
	if (phase->next_ns && !early)
		phase->next_ns = follow(phase, period_ns, tolerance_ns(flow), now) + period_ns;
	else
		phase->next_ns = now + period_ns;
	gpurt_sort_in(&phase->place, &flow->engine->periodic, gpurt_phase_earliest(flow));
	flow->engine->resume_ns = 0;
	return true;
}

void gpurt_phase_forget(struct gpurt_flow *flow)
{
	list_del_init(&flow->phase.place.node);
	flow->phase = (struct gpurt_phase){};
	INIT_LIST_HEAD(&flow->phase.place.node);
}

/* The next release should come between these two times. */
u64 gpurt_phase_earliest(const struct gpurt_flow *flow)
{
	return flow->phase.next_ns - min_t(u64, flow->phase.early_ns, GPURT_MAX_MARGIN_NS);
}

u64 gpurt_phase_latest(const struct gpurt_flow *flow)
{
	return flow->phase.next_ns + min_t(u64, tolerance_ns(flow), GPURT_MAX_MARGIN_NS);
}

/* Whether the next release is expected by @time, and has not been given up. */
bool gpurt_phase_due_by(const struct gpurt_flow *flow, u64 time, u64 now)
{
	return flow->phase.next_ns && gpurt_phase_earliest(flow) <= time &&
	       now < gpurt_phase_latest(flow);
}
