// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Reading marks and writing gates. The tenant can write anything into its control page, so
 * each word is read once, and nothing read can delay others by more than MAX_PREDICTED_US
 * allows without being charged.
 */
#include "internal.h"

/* The longest prediction that is believed. */
#define MAX_PREDICTED_US	500000U

/*
 * How far an open gate stands ahead, if it can be lowered again. It is far more than a
 * poll interval, so that the device never waits for the arbiter's timer.
 */
#define OPEN_AHEAD_US		((u32)BIT_ULL(28))

/* If it cannot be, one slice runs and the next is queued behind it. */
#define IRREVOCABLE_SLICES	2

/* A GPU context has 32 hardware queues. This also bounds the work of choosing riders. */
#define MIN_FILL		(GPURT_FILL_FULL / 32)

static u32 earlier(u32 a, u32 b)
{
	return gpurt_after(a, b) ? b : a;
}

static u32 later(u32 a, u32 b)
{
	return gpurt_after(a, b) ? a : b;
}

static u64 span_ns(u32 from, u32 to)
{
	if (!gpurt_after(to, from))
		return 0;
	return (u64)min_t(u32, to - from, MAX_PREDICTED_US) * NSEC_PER_USEC;
}

static u64 overdue_ns(const struct gpurt_lane *lane, u64 predicted_ns)
{
	u64 length_ns = min_t(u64, predicted_ns + span_ns(0, lane->extra_us),
			      MAX_PREDICTED_US * NSEC_PER_USEC);

	return lane->since_ns + 2 * length_ns + GPURT_OVERDUE_SLACK_NS;
}

static void set_gate(struct gpurt_queue *queue, u32 i, u32 gate)
{
	queue->lanes[i].gate = gate;
	WRITE_ONCE(queue->control->lanes[i].gate, gate);
}

/* A position that has come round again lies beyond what is submitted. */
static u32 read_extra_us(const struct gpurt_queue *queue, u32 i, u32 done)
{
	const struct gpurt_stop_control *control = queue->stop.control;
	u32 until;

	if (!control)
		return 0;
	until = READ_ONCE(control->lanes[i].until);
	if (!gpurt_after(until, done) ||
	    gpurt_after(until, READ_ONCE(queue->control->lanes[i].submitted)))
		return 0;
	return READ_ONCE(control->lanes[i].length_us);
}

/* Returns the predicted time of the work that has finished since the last read. */
static u64 read_lane(struct gpurt_queue *queue, u32 i, u64 now)
{
	struct gpurt_lane *lane = &queue->lanes[i];
	u64 mark = READ_ONCE(queue->control->lanes[i].mark);
	u32 done = GPURT_MARK_DONE(mark), ready = GPURT_MARK_READY(mark);
	u64 finished_ns = span_ns(lane->done, done);
	u32 passed = lane->passed;

	if (!gpurt_after(ready, done))
		ready = done;
	/* The running slice began since the last look; if it follows another, as predicted. */
	if (lane->passed == lane->done)
		lane->since_ns = now;
	else if (done != lane->done)
		lane->since_ns = clamp_t(u64, lane->since_ns + finished_ns, queue->looked_ns, now);

	if (!gpurt_after(ready, lane->gate))
		passed = ready;
	else if (queue->mapped || !gpurt_after(passed, done))
		passed = done;	/* a stream that stands at its gate has nothing running */

	if (!queue->mapped && passed != lane->passed)
		gpurt_queue_notify(queue, GPURT_EVENT_PASS);

	lane->done = done;
	lane->passed = passed;
	lane->ready = ready;
	lane->extra_us = read_extra_us(queue, i, done);
	lane->submitted = READ_ONCE(queue->control->lanes[i].submitted);
	return finished_ns;
}

static void judge_running(const struct gpurt_queue *queue, const struct gpurt_lane *lane,
			  u64 predicted_ns, struct gpurt_sight *sight, u64 now)
{
	u64 late_ns = overdue_ns(lane, predicted_ns);
	u32 end = gpurt_after(lane->submitted, lane->gate) ? lane->passed : lane->submitted;

	if (now >= late_ns)
		sight->stuck_ns = min(sight->stuck_ns, lane->since_ns);
	/* Marks that keep moving behind a closed gate buy no more time. */
	if (!queue->open)
		late_ns = min(late_ns, queue->drain_end_ns);
	if (now >= late_ns)
		sight->overdue = true;
	else
		sight->busy = true;
	sight->stoppable |= lane->extra_us != 0;
	sight->overdue_ns = max(sight->overdue_ns, late_ns);
	sight->due_ns = min(sight->due_ns, lane->since_ns + span_ns(lane->done, end));
}

/* Kernels on different lanes can run side by side. */
static u32 read_fill(const struct gpurt_queue *queue, u32 nr_ready)
{
	u32 fill = READ_ONCE(queue->control->fill);

	if (!fill || fill > GPURT_FILL_FULL)
		return GPURT_FILL_FULL;
	return clamp_t(u32, fill * max(nr_ready, 1U), MIN_FILL, GPURT_FILL_FULL);
}

/* Fills in @sight. Returns the predicted time of what has finished since the last look. */
u64 gpurt_lanes_look(struct gpurt_queue *queue, struct gpurt_sight *sight, u64 now)
{
	u32 i, nr_lanes = min_t(u32, READ_ONCE(queue->control->nr_lanes), GPURT_LANES);
	u64 finished_ns = 0, predicted_ns = 0;
	u32 nr_ready = 0;

	queue->nr_lanes = max(queue->nr_lanes, nr_lanes);
	for (i = 0; i < queue->nr_lanes; i++) {
		finished_ns += read_lane(queue, i, now);
		predicted_ns += span_ns(queue->lanes[i].done, queue->lanes[i].passed);
	}
	/* Slices that run side by side may each take as long as all of them together. */
	predicted_ns = min_t(u64, predicted_ns, MAX_PREDICTED_US * NSEC_PER_USEC);

	*sight = (struct gpurt_sight){ .due_ns = GPURT_NEVER, .stuck_ns = GPURT_NEVER };
	sight->running_ns = predicted_ns;
	for (i = 0; i < queue->nr_lanes; i++) {
		const struct gpurt_lane *lane = &queue->lanes[i];

		if (lane->passed != lane->done)
			judge_running(queue, lane, predicted_ns, sight, now);
		if (lane->ready != lane->passed) {
			sight->waiting = true;
			sight->waiting_us = max(sight->waiting_us, lane->ready - lane->passed);
		}
		if (lane->ready == lane->done && gpurt_after(lane->submitted, lane->done))
			sight->expected = true;
		nr_ready += lane->ready != lane->done;
	}
	sight->funnel = READ_ONCE(queue->control->funnel);
	sight->fill = read_fill(queue, nr_ready);
	return finished_ns;
}

/* Whether more has been submitted since the last look. */
bool gpurt_lanes_moved(const struct gpurt_queue *queue)
{
	u32 i;

	for (i = 0; i < queue->nr_lanes; i++)
		if (READ_ONCE(queue->control->lanes[i].submitted) != queue->lanes[i].submitted)
			return true;
	return false;
}

/* Lowers a gate to @gate, or to what has passed it if that is further. */
static void lower_gate(struct gpurt_queue *queue, u32 i, u32 gate, u64 now)
{
	const struct gpurt_lane *lane = &queue->lanes[i];

	WRITE_ONCE(queue->control->lanes[i].gate, later(gate, lane->passed));
	/*
	 * A stream marks its arrival and then reads the gate. One that slipped through just
	 * now shows in a second read, which still judges by the old gate.
	 */
	virt_mb();
	read_lane(queue, i, now);
	set_gate(queue, i, later(gate, lane->passed));
}

/* The position that the lane should reach at @horizon. */
static u32 position_at(const struct gpurt_queue *queue, const struct gpurt_lane *lane,
		       u64 horizon, u64 now)
{
	u64 free_ns = max(now, lane->since_ns + span_ns(lane->done, lane->passed));
	u64 room_us = div_u64(horizon - min(horizon, free_ns), NSEC_PER_USEC);

	/* Nobody will lower the gate of a queue that sleeps, so it admits one slice. */
	return lane->passed + min_t(u64, room_us, queue->asleep ? queue->slice_us : OPEN_AHEAD_US);
}

/* Opens the gates, or keeps them open, for all that should be over by @horizon. */
void gpurt_lanes_raise(struct gpurt_queue *queue, u64 horizon, u64 now)
{
	bool unbounded = queue->mapped || !gpurt_arbitrated(queue->flow->engine);
	u32 i;

	for (i = 0; i < queue->nr_lanes; i++) {
		const struct gpurt_lane *lane = &queue->lanes[i];
		u64 running_ns = span_ns(lane->done, lane->passed);
		u32 gate = lane->done + IRREVOCABLE_SLICES * queue->slice_us;

		if (unbounded)
			gate = lane->ready + OPEN_AHEAD_US;
		else if (!running_ns || now >= overdue_ns(lane, running_ns))
			gate = later(gate, lane->ready);
		if (horizon != GPURT_NEVER)
			gate = earlier(gate, position_at(queue, lane, horizon, now));

		if (horizon != GPURT_NEVER && gpurt_after(lane->gate, gate))
			lower_gate(queue, i, gate, now);
		else
			set_gate(queue, i, gate);
	}
}

/* Closes the gates behind whatever has passed them. */
void gpurt_lanes_lower(struct gpurt_queue *queue, u64 now)
{
	u32 i;

	for (i = 0; i < queue->nr_lanes; i++)
		lower_gate(queue, i, queue->lanes[i].passed, now);
}

/* Lets through what stands at the gates, and no more. */
void gpurt_lanes_pass_waiting(struct gpurt_queue *queue)
{
	u32 i;

	for (i = 0; i < queue->nr_lanes; i++)
		if (queue->lanes[i].ready != queue->lanes[i].passed)
			set_gate(queue, i, queue->lanes[i].ready);
}
