/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What scheduling knows. A device has two engines, which are scheduled apart by the same
 * code. On one engine a vGPU is a flow, a context is a queue, and a stream is a lane.
 *
 * The owner is the one queue whose gates are open. A holder is a queue that is being
 * charged: the owner while it has work, and any queue with a slice that passed its gate
 * before that closed. Holders split the time in which they overlap.
 *
 * Everything here is under the device's lock.
 */
#ifndef GPURT_CORE_ENGINE_H
#define GPURT_CORE_ENGINE_H

#include "types.h"

/* Room for a policy's state, in words. */
#define GPURT_FLOW_POLICY_WORDS		8
#define GPURT_ENGINE_POLICY_WORDS	128

/**
 * struct gpurt_lane - the arbiter's copy of a lane, in which @done <= @passed <= @ready
 * @done: the position up to which work has finished
 * @passed: up to which it has passed the gate
 * @ready: up to which it has arrived there
 * @submitted: up to which it is queued
 * @gate: what the arbiter last wrote
 * @since_ns: about when the running slice began
 */
struct gpurt_lane {
	u32 done;
	u32 passed;
	u32 ready;
	u32 submitted;
	u32 gate;
	u64 since_ns;
};

/**
 * struct gpurt_sight - what one look at a queue's lanes showed
 * @busy: a slice is running, and is not overdue
 * @overdue: a slice is running far past its prediction
 * @waiting: a slice has arrived at a closed gate
 * @expected: work is queued behind something other than a gate
 * @waiting_us: the longest slice that waits
 * @due_ns: when the first lane should run out of work that may run
 * @overdue_ns: when the last running slice becomes overdue
 * @stuck_ns: when the oldest slice began that is overdue by its own prediction
 */
struct gpurt_sight {
	bool busy;
	bool overdue;
	bool waiting;
	bool expected;
	u32 waiting_us;
	u64 due_ns;
	u64 overdue_ns;
	u64 stuck_ns;
};

/**
 * struct gpurt_queue - a context on an engine
 * @ctx: the context
 * @flow: its vGPU on this engine
 * @control: its words in the control page, which the tenant may write at any time
 * @mapped: the device waits on those words; otherwise the client sleeps in the host
 * @open: its gates are open
 * @holding: it is being charged
 * @lingering: it has just gone idle, and the engine is kept for it
 * @asleep: it has nothing queued, and will kick when it has
 * @watch_node: in &gpurt_engine.watched while it must be looked at
 * @flow_node: in &gpurt_flow.queues while it wants the engine
 * @sight: the last look
 * @looked_ns: when that was
 * @idle_ns: when it last had work that was ready
 * @linger_end_ns: when lingering ends
 * @gaps_ns: its last two idle gaps
 * @drain_end_ns: behind closed gates, anything that runs later than this is overdue
 * @service_ns: time received, which orders the queues of a flow
 * @slice_us: the slice length asked of it
 * @nr_lanes: lanes in use
 * @lanes: the lanes
 */
struct gpurt_queue {
	struct gpurt_context *ctx;
	struct gpurt_flow *flow;
	struct gpurt_engine_control *control;
	bool mapped;
	bool open;
	bool holding;
	bool lingering;
	bool asleep;
	struct list_head watch_node;
	struct list_head flow_node;
	struct gpurt_sight sight;
	u64 looked_ns;
	u64 idle_ns;
	u64 linger_end_ns;
	u64 gaps_ns[2];
	u64 drain_end_ns;
	u64 service_ns;
	u32 slice_us;
	u32 nr_lanes;
	struct gpurt_lane lanes[GPURT_LANES];
};

/**
 * struct gpurt_flow - a vGPU on an engine
 * @engine_node: in &gpurt_engine.eligible or &gpurt_engine.throttled while it has @queues
 * @priority: the vGPU's
 * @weight: its share of this engine
 * @policy_data: the policy's; zeroed when the policy, @priority or @weight changes
 * @vgpu: the vGPU
 * @engine: the engine
 * @queues: those that want the engine
 * @eligible: it has such queues, and is not @throttled
 * @throttled: it has used up its cap
 * @cap: in percent, or zero for none
 * @tokens: what is left of the cap, in hundredths of a nanosecond
 * @refilled_ns: when @tokens was brought up to date
 * @service_ns: &gpurt_queue.service_ns of the queue that was charged last
 * @nr_overdue: queues with an overdue slice
 * @rescue_ns: while there are any, when its waiting slices are next let through
 * @rescue_interval_ns: how often that happens
 * @rescued_for_ns: the &gpurt_sight.stuck_ns for which it last happened
 */
struct gpurt_flow {
	struct list_head engine_node;
	u32 priority;
	u32 weight;
	u64 policy_data[GPURT_FLOW_POLICY_WORDS];
	struct gpurt_vgpu *vgpu;
	struct gpurt_engine *engine;
	struct list_head queues;
	bool eligible;
	bool throttled;
	u32 cap;
	s64 tokens;
	u64 refilled_ns;
	u64 service_ns;
	u32 nr_overdue;
	u64 rescue_ns;
	u64 rescue_interval_ns;
	u64 rescued_for_ns;
};

/**
 * struct gpurt_engine - compute or copy
 * @device: its device
 * @id: which of the two
 * @owner: see above; it stays the owner while idle, until another queue wants the engine
 * @eligible: flows for the policy to pick from
 * @throttled: flows that want the engine and have used up their cap
 * @watched: queues whose lanes may change without a kick; all holders are among them
 * @nr_holders: queues that are being charged
 * @accounted_ns: the time up to which they have been
 * @policy_data: the policy's; zeroed when the policy changes
 */
struct gpurt_engine {
	struct gpurt_device *device;
	enum gpurt_engine_id id;
	struct gpurt_queue *owner;
	struct list_head eligible;
	struct list_head throttled;
	struct list_head watched;
	u32 nr_holders;
	u64 accounted_ns;
	u64 policy_data[GPURT_ENGINE_POLICY_WORDS];
};

#endif
