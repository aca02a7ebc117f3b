// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Whose memory leaves a device, and when.
 *
 * A turn is so long that getting the room for it takes GPURT_PARAM_SWAP_PERCENT of the time. It
 * holds against the same priority, and only while the context uses the device. A higher priority
 * need not wait for it, and a lower one gets only what has long been idle.
 *
 * A victim that does not follow its order is first passed over, and then given up for good.
 */
#include "internal.h"

/* Time for a process to wake and submit, so that no turn goes unused. */
#define SHORTEST_TURN_NS	(100 * NSEC_PER_MSEC)
/* Enough for 80 GiB to come and go at the default rate, and still to be waited for. */
#define LONGEST_TURN_NS		(30 * NSEC_PER_SEC)
/* A higher priority that pauses for less than this is taken to be at work. */
#define SHORTEST_REST_NS	NSEC_PER_SEC

/* A victim with work may be finishing its queue, and has this many times the watchdog's time. */
#define BUSY_TIMEOUTS		10

/* Code and local memory are taken without asking, so a claimant is left this part to spare. */
#define SPARE_PARTS		256
/* Bounds the time under the lock. The rest follow in the next round. */
#define VICTIMS_PER_ROUND	8

static u64 setting(const struct gpurt_context *ctx, enum gpurt_setting index)
{
	return ctx->vgpu->settings[index];
}

static u64 turn_length(const struct gpurt_context *ctx)
{
	u32 percent = ctx->vgpu->device->params[GPURT_PARAM_SWAP_PERCENT];

	return clamp_t(u64, div_u64(ctx->tenure.cost_ns * (100 - percent), percent),
		       SHORTEST_TURN_NS, LONGEST_TURN_NS);
}

bool gpurt_turn_lasts(const struct gpurt_context *ctx, u64 now)
{
	return ctx->tenure.turn_ns && now < ctx->tenure.turn_ns + turn_length(ctx);
}

static u64 last_active(const struct gpurt_context *ctx, u64 now)
{
	u64 last = ctx->tenure.turn_ns;
	u32 i;

	for (i = 0; i < GPURT_NR_ENGINES; i++) {
		const struct gpurt_queue *queue = &ctx->queues[i];

		if (gpurt_sight_ready(&queue->sight) || queue->sight.expected)
			return now;
		last = max(last, queue->idle_ns);
	}
	return last;
}

static u64 rested_at(const struct gpurt_context *ctx, u64 now)
{
	return last_active(ctx, now) + max_t(u64, turn_length(ctx), SHORTEST_REST_NS);
}

/* Whether lower priorities must leave it alone. */
bool gpurt_victim_at_work(const struct gpurt_context *ctx, u64 now)
{
	return now < rested_at(ctx, now);
}

/* From when @claimant may have @ctx's memory, if that does nothing more. */
static u64 protected_until(const struct gpurt_context *ctx, const struct gpurt_context *claimant,
			   u64 now)
{
	u64 priority = setting(ctx, GPURT_SETTING_PRIORITY);
	u64 rival = setting(claimant, GPURT_SETTING_PRIORITY);
	u64 length = turn_length(ctx), share;

	if (ctx->vgpu->device->room.passing && list_empty(&ctx->tenure.line_node))
		return GPURT_NEVER;
	if (priority > rival)
		return rested_at(ctx, now);
	if (priority < rival || claimant->tenure.claim == GPURT_CLAIM_BRIEF || !ctx->tenure.turn_ns)
		return 0;
	/* If it stood behind the claimant in the line, each would wait for the other. */
	if (!list_empty(&ctx->tenure.line_node) &&
	    (!(ctx->tenure.rank & RANK_IN_TURN) || (claimant->tenure.rank & RANK_IN_TURN)))
		return 0;

	/* The smaller share has the plain length. */
	share = setting(claimant, GPURT_SETTING_SHARE);
	length = div_u64(length * max(share, setting(ctx, GPURT_SETTING_SHARE)), share);
	/* Once it has idled for as long as a swap there and back takes, one is no loss. */
	return min(ctx->tenure.turn_ns + length,
		   last_active(ctx, now) + max_t(u64, 2 * ctx->tenure.cost_ns, SHORTEST_TURN_NS));
}

static bool is_ordered(const struct gpurt_context *ctx)
{
	return ctx->tenure.order.keep_bytes != GPURT_NONE;
}

/* What it still has to evict. */
static u64 owed(const struct gpurt_context *ctx)
{
	return gpurt_excess(gpurt_tenure_movable(&ctx->tenure), ctx->tenure.order.keep_bytes);
}

bool gpurt_victim_stalled(const struct gpurt_context *ctx, u64 now)
{
	return is_ordered(ctx) && now >= ctx->tenure.yielded_ns + gpurt_patience(ctx->vgpu->device);
}

bool gpurt_victim_lost(const struct gpurt_context *ctx, u64 now)
{
	u64 timeout = ctx->vgpu->device->params[GPURT_PARAM_WATCHDOG];
	u64 since = ctx->tenure.yielded_ns;

	return is_ordered(ctx) && (now >= max(since, last_active(ctx, now)) + timeout ||
				   now >= since + BUSY_TIMEOUTS * timeout);
}

void gpurt_victim_release(struct gpurt_context *ctx)
{
	if (!is_ordered(ctx))
		return;
	ctx->tenure.order.keep_bytes = GPURT_NONE;
	gpurt_tenure_notify(ctx);
}

/* Returns what more it will evict. */
static u64 order_eviction(struct gpurt_context *ctx, u64 bytes, u64 now)
{
	struct gpurt_tenure *tenure = &ctx->tenure;
	u64 left = gpurt_tenure_movable(tenure) - owed(ctx);

	if (!is_ordered(ctx)) {
		tenure->yielded_ns = now;
		tenure->evicting = false;
	}
	gpurt_room_end_turn(ctx, now);
	tenure->order.keep_bytes = gpurt_excess(left, bytes);
	gpurt_tenure_notify(ctx);
	return left - tenure->order.keep_bytes;
}

static bool goes_before(const struct gpurt_context *a, const struct gpurt_context *b, u64 now)
{
	u64 first = setting(a, GPURT_SETTING_PRIORITY), second = setting(b, GPURT_SETTING_PRIORITY);

	return first != second ? first < second : last_active(a, now) < last_active(b, now);
}

void gpurt_victims_survey(const struct gpurt_context *claimant, struct gpurt_supply *supply,
			  u64 now)
{
	struct gpurt_context *ctx;

	*supply = (struct gpurt_supply){ .grows_ns = GPURT_NEVER };
	list_for_each_entry(ctx, &claimant->vgpu->device->contexts, device_node) {
		u64 left = gpurt_tenure_movable(&ctx->tenure) - owed(ctx), until;

		if (ctx == claimant || gpurt_victim_stalled(ctx, now))
			continue;
		supply->coming_bytes += owed(ctx);
		if (!left)
			continue;
		until = protected_until(ctx, claimant, now);
		if (until > now) {
			supply->grows_ns = min(supply->grows_ns, until);
			continue;
		}
		supply->ready_bytes += left;
		if (!supply->first || goes_before(ctx, supply->first, now))
			supply->first = ctx;
	}
}

/* Orders @bytes and a little more evicted for @claimant, the lowest and longest idle first. */
void gpurt_victims_order(const struct gpurt_context *claimant, u64 bytes, u64 now)
{
	u64 spare = claimant->vgpu->device->memory_bytes / SPARE_PARTS;
	struct gpurt_supply supply;
	u32 i;

	for (i = 0; bytes && i < VICTIMS_PER_ROUND; i++) {
		gpurt_victims_survey(claimant, &supply, now);
		if (!supply.first)
			return;
		bytes = gpurt_excess(bytes, order_eviction(supply.first, bytes + spare, now));
	}
}
