/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What swapping knows. A context's tenure is its hold on the device's memory. Contexts that
 * lack room stand in the device's line, and one at a time is the claimant, for which victims
 * are evicted. Its turn begins when it has its room, and protects it from its equals.
 *
 * Everything here is under the device's lock.
 */
#ifndef GPURT_CORE_ROOM_H
#define GPURT_CORE_ROOM_H

#include <uapi/gpurt_swap.h>

#include <gpurt/policy/types.h>

/* In a rank: the claim was made during the context's turn. */
#define RANK_IN_TURN	1

/**
 * struct gpurt_tenure - a context's hold on memory
 * @order: what it is to do
 * @progress: as last reported
 * @reports: it has made a report
 * @suspended: as last reported
 * @exclusive: likewise
 * @movable_bytes: likewise
 * @attached_bytes: [A] of the segments that it has attached, which its end may free; the line
 *	reads it without that lock
 * @short_bytes: as reported, and while it is the claimant less what has been evicted since
 * @claim: as reported
 * @measured: @short_bytes is good enough to evict for
 * @evicting: it has begun to follow its order
 * @line_node: in &gpurt_room.line while its claim stands
 * @rank: its place there, the highest first
 * @since_ns: since when it has been waiting for a turn, or zero
 * @heard_ns: when it last reported
 * @yielded_ns: when it was last ordered to evict, or did
 * @hopeless_ns: since when its claim could not be met, or GPURT_NEVER
 * @turn_ns: when its last turn began
 * @cost_ns: how long it took to get the room for that turn
 */
struct gpurt_tenure {
	struct gpurt_order order;
	struct gpurt_progress progress;
	bool reports;
	bool suspended;
	bool exclusive;
	u64 movable_bytes;
	u64 attached_bytes;
	u64 short_bytes;
	enum gpurt_claim claim;
	bool measured;
	bool evicting;
	struct list_head line_node;
	u32 rank;
	u64 since_ns;
	u64 heard_ns;
	u64 yielded_ns;
	u64 hopeless_ns;
	u64 turn_ns;
	u64 cost_ns;
};

/**
 * struct gpurt_room - a device's memory
 * @line: contexts whose claims stand, by rank and then by age
 * @claimant: the one of them that is being served, or NULL
 * @admitted_ns: since when
 * @passing: it has passed the head, which waits for a turn to end. So it takes memory only from
 *	others in the line, and gets no turn.
 * @kept_ns: until when the last to have had room for its turn is expected to ask for more
 * @kept_rank: the rank that it would then have
 * @ordering: there has been a line since victims were last released from their orders
 * @movable_bytes: of all contexts on swappable vGPUs
 * @guarded_bytes: scratch: by priority, the part of that which higher ones are using
 * @churned_ns: when a context last came or went
 * @next_ns: when the line is next looked at
 */
struct gpurt_room {
	struct list_head line;
	struct gpurt_context *claimant;
	u64 admitted_ns;
	bool passing;
	u64 kept_ns;
	u32 kept_rank;
	bool ordering;
	u64 movable_bytes;
	u64 guarded_bytes[GPURT_MAX_PRIORITY + 1];
	u64 churned_ns;
	u64 next_ns;
};

/**
 * struct gpurt_supply - what victims could do for one claim
 * @coming_bytes: what they have been ordered to evict
 * @ready_bytes: what more they could be now
 * @first: the one to be asked first, or NULL
 * @grows_ns: when the next turn ends, or GPURT_NEVER
 */
struct gpurt_supply {
	u64 coming_bytes;
	u64 ready_bytes;
	struct gpurt_context *first;
	u64 grows_ns;
};

#endif
