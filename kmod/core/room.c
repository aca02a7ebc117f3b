// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The line for a device's memory.
 *
 * The head is the first claim that needs only turns to end. Nobody behind it gets a turn, so they
 * do end, and a large job gets its room. Until then those behind it may use what lies idle. A claim
 * that must wait for memory that cannot move, or that a higher priority is using, holds up nobody.
 *
 * The claimant takes room as its victims give it up, so copies run both ways at once.
 */
#include "internal.h"

/* While there is a line, silence and stalls are looked for this often. */
#define ROUND_NS	(50 * NSEC_PER_MSEC)
/* A driver takes up to this long to free a dead process's memory, or a tenant to attach again. */
#define SETTLE_NS	(2 * NSEC_PER_SEC)
/* A job that has had to make room is given this long to ask for more. */
#define GROWTH_PAUSE_NS	(50 * NSEC_PER_MSEC)
/* Longer than the slowest way to fill the largest card. */
#define LONGEST_CLAIM_NS (120 * NSEC_PER_SEC)

/* So many behind the head are considered, if it waits for this many times their last swap. */
#define MOST_PASSERS	4
#define PASS_FACTOR	4

/**
 * struct stock - what all contexts have, apart from victims that do not respond
 * @movable_bytes: what evictions can free
 * @held_bytes: what their ends would
 * @all_in_line: none of them can go on without more
 */
struct stock {
	u64 movable_bytes;
	u64 held_bytes;
	bool all_in_line;
};

void gpurt_room_init(struct gpurt_room *room)
{
	INIT_LIST_HEAD(&room->line);
}

static u32 priority_of(const struct gpurt_context *ctx)
{
	return ctx->vgpu->settings[GPURT_SETTING_PRIORITY];
}

static void pronounce(struct gpurt_context *ctx, enum gpurt_verdict verdict)
{
	struct gpurt_room *room = &ctx->vgpu->device->room;

	if (verdict == GPURT_VERDICT_TAKE)
		room->claimant = ctx;
	else if (room->claimant == ctx)
		room->claimant = NULL;
	if (verdict == GPURT_VERDICT_NONE || verdict == GPURT_VERDICT_REFUSED)
		list_del_init(&ctx->tenure.line_node);
	ctx->tenure.measured = false;
	ctx->tenure.order.verdict = verdict;
	gpurt_tenure_notify(ctx);
}

/* Within a priority, a context whose turn it is may go on growing. */
static u32 rank_of(const struct gpurt_context *ctx, u64 now)
{
	u32 rank = 2 * priority_of(ctx) + (gpurt_turn_lasts(ctx, now) ? RANK_IN_TURN : 0);

	return ctx->tenure.claim == GPURT_CLAIM_BRIEF ? rank + 2 * (GPURT_MAX_PRIORITY + 1) : rank;
}

static void take_place(struct gpurt_context *ctx, u32 rank, u64 now)
{
	struct list_head *line = &ctx->vgpu->device->room.line, *behind = line;
	struct gpurt_tenure *tenure = &ctx->tenure, *other;

	tenure->rank = rank;
	tenure->since_ns = tenure->since_ns ?: now;
	list_for_each_entry(other, line, line_node) {
		if (other->rank == rank ? other->since_ns > tenure->since_ns : other->rank < rank) {
			behind = &other->line_node;
			break;
		}
	}
	list_add_tail(&tenure->line_node, behind);
}

static void join_line(struct gpurt_context *ctx, u64 now)
{
	take_place(ctx, rank_of(ctx, now), now);
	ctx->tenure.hopeless_ns = GPURT_NEVER;
	pronounce(ctx, GPURT_VERDICT_WAIT);
}

/* If it kept the place that its turn gave it, it would at once evict whoever has evicted it. */
void gpurt_room_end_turn(struct gpurt_context *ctx, u64 now)
{
	struct gpurt_tenure *tenure = &ctx->tenure;

	tenure->turn_ns = 0;
	if (list_empty(&tenure->line_node) || !(tenure->rank & RANK_IN_TURN))
		return;
	list_del_init(&tenure->line_node);
	tenure->since_ns = 0;
	take_place(ctx, tenure->rank - RANK_IN_TURN, now);
}

static void begin_turn(struct gpurt_context *ctx, u64 now)
{
	struct gpurt_room *room = &ctx->vgpu->device->room;

	if (!gpurt_turn_lasts(ctx, room->admitted_ns)) {
		ctx->tenure.turn_ns = now;
		ctx->tenure.cost_ns = 0;
	}
	ctx->tenure.cost_ns += now - room->admitted_ns;
	room->kept_ns = now + GROWTH_PAUSE_NS;
	room->kept_rank = rank_of(ctx, now);
}

/* A claim that only changes its kind keeps its place. */
void gpurt_room_claim(struct gpurt_context *ctx, enum gpurt_claim claim, u64 now)
{
	struct gpurt_tenure *tenure = &ctx->tenure;
	const struct gpurt_room *room = &ctx->vgpu->device->room;
	bool refused = tenure->order.verdict == GPURT_VERDICT_REFUSED && claim == tenure->claim;

	tenure->claim = claim;
	if (claim) {
		if (list_empty(&tenure->line_node) && !refused)
			join_line(ctx, now);
	} else if (tenure->order.verdict) {
		if (ctx == room->claimant && !room->passing)
			begin_turn(ctx, now);
		/* One that has only passed is still owed its turn. */
		if (ctx != room->claimant || !room->passing)
			tenure->since_ns = 0;
		pronounce(ctx, GPURT_VERDICT_NONE);
	}
}

/* @ctx has given up @bytes, so the claimant should take them and measure again. */
void gpurt_room_freed(struct gpurt_context *ctx, u64 bytes)
{
	struct gpurt_context *claimant = ctx->vgpu->device->room.claimant;

	if (!claimant || claimant == ctx)
		return;
	claimant->tenure.short_bytes = gpurt_excess(claimant->tenure.short_bytes, bytes);
	gpurt_tenure_notify(claimant);
}

static bool has_lapsed(struct gpurt_context *claimant, u64 now)
{
	const struct gpurt_device *dev = claimant->vgpu->device;
	const struct gpurt_host *host = dev->arbiter->host;

	if (now >= dev->room.admitted_ns + LONGEST_CLAIM_NS)
		return true;
	return now >= claimant->tenure.heard_ns + gpurt_patience(dev) && host->task_stopped &&
	       host->task_stopped(claimant);
}

static void serve(struct gpurt_context *claimant, u64 now)
{
	struct gpurt_supply supply;
	u64 lacking;

	if (has_lapsed(claimant, now)) {
		pronounce(claimant, GPURT_VERDICT_NONE);
		return;
	}
	if (!claimant->tenure.measured)
		return;
	gpurt_victims_survey(claimant, &supply, now);
	lacking = gpurt_excess(claimant->tenure.short_bytes, supply.coming_bytes);
	if (lacking <= supply.ready_bytes)
		gpurt_victims_order(claimant, lacking, now);
	else if (!supply.coming_bytes)
		pronounce(claimant, GPURT_VERDICT_WAIT);
}

static u64 movable_of(const struct gpurt_context *ctx, u64 now)
{
	return gpurt_victim_stalled(ctx, now) ? 0 : gpurt_tenure_movable(&ctx->tenure);
}

static u64 held_by(const struct gpurt_context *ctx, u64 now)
{
	if (gpurt_victim_lost(ctx, now))
		return 0;
	return gpurt_tenure_held(ctx) + READ_ONCE(ctx->tenure.attached_bytes);
}

static void take_stock(struct gpurt_device *dev, struct stock *stock, u64 now)
{
	u64 *guarded = dev->room.guarded_bytes;
	struct gpurt_context *ctx;
	u32 i;

	*stock = (struct stock){ .all_in_line = true };
	memset(guarded, 0, sizeof(dev->room.guarded_bytes));
	list_for_each_entry(ctx, &dev->contexts, device_node) {
		stock->movable_bytes += movable_of(ctx, now);
		stock->held_bytes += held_by(ctx, now);
		if (held_by(ctx, now) && list_empty(&ctx->tenure.line_node))
			stock->all_in_line = false;
		if (priority_of(ctx) && gpurt_victim_at_work(ctx, now))
			guarded[priority_of(ctx) - 1] += movable_of(ctx, now);
	}
	for (i = GPURT_MAX_PRIORITY; i; i--)
		guarded[i - 1] += guarded[i];
}

/* Whether a claim has been @hopeless for long enough, and measured since, to be sure of it. */
static bool despairs(struct gpurt_context *ctx, bool hopeless, u64 now)
{
	struct gpurt_tenure *tenure = &ctx->tenure;

	tenure->hopeless_ns = hopeless ? min(tenure->hopeless_ns, now) : GPURT_NEVER;
	return hopeless && tenure->heard_ns >= tenure->hopeless_ns + ROUND_NS &&
	       now >= min(tenure->hopeless_ns, ctx->vgpu->device->room.churned_ns) + SETTLE_NS;
}

/* Refuses the claims that can never be met. Returns the first that needs only turns to end. */
static struct gpurt_context *sift_line(struct gpurt_device *dev, u64 now)
{
	struct gpurt_context *ctx, *next, *first = NULL, *last_patient = NULL;
	struct stock stock;

	take_stock(dev, &stock, now);
	list_for_each_entry_safe(ctx, next, &dev->room.line, tenure.line_node) {
		u64 movable = stock.movable_bytes - movable_of(ctx, now);
		u64 lacking = ctx->tenure.short_bytes;
		bool hopeless = lacking > gpurt_excess(stock.held_bytes, held_by(ctx, now));
		bool refused = false;

		if (lacking <= movable)
			stock.all_in_line = false;
		if (lacking <= movable - dev->room.guarded_bytes[priority_of(ctx)]) {
			first = first ?: ctx;
			ctx->tenure.hopeless_ns = GPURT_NEVER;
		} else if (ctx->tenure.claim == GPURT_CLAIM_BRIEF) {
			refused = ctx->tenure.heard_ns == now;
		} else if (ctx->tenure.claim == GPURT_CLAIM_PATIENT) {
			bool sure = despairs(ctx, hopeless || stock.all_in_line, now);

			refused = sure && hopeless;
			if (sure)
				last_patient = ctx;
		}
		if (refused) {
			pronounce(ctx, GPURT_VERDICT_REFUSED);
			stock.all_in_line = false;
		}
	}
	/* They all wait for each other, so the last to come gives way. */
	if (stock.all_in_line && last_patient)
		pronounce(last_patient, GPURT_VERDICT_REFUSED);
	return first;
}

/* Returns when turns let it in, or zero if they have. */
static u64 try_to_admit(struct gpurt_context *ctx, bool passing, u64 now)
{
	struct gpurt_room *room = &ctx->vgpu->device->room;
	struct gpurt_supply supply;

	room->passing = passing;
	gpurt_victims_survey(ctx, &supply, now);
	if (ctx->tenure.short_bytes > supply.coming_bytes + supply.ready_bytes)
		return supply.grows_ns;
	room->admitted_ns = now;
	gpurt_victim_release(ctx);
	pronounce(ctx, GPURT_VERDICT_TAKE);
	return 0;
}

/* Returns when it should next be tried. */
static u64 admit(struct gpurt_device *dev, u64 now)
{
	struct gpurt_context *head = sift_line(dev, now), *ctx;
	u32 behind = 0;
	u64 until;

	if (!head)
		return GPURT_NEVER;
	/* Let in between two allocations of a growing job, it would be evicted for the next. */
	if (head->tenure.short_bytes && now < dev->room.kept_ns &&
	    head->tenure.rank + RANK_IN_TURN == dev->room.kept_rank)
		return dev->room.kept_ns;
	until = try_to_admit(head, false, now);
	if (!until)
		return GPURT_NEVER;
	list_for_each_entry(ctx, &dev->room.line, tenure.line_node) {
		if (!behind && ctx != head)
			continue;
		if (behind++ > MOST_PASSERS)
			break;
		if (ctx != head && until - now > ROUND_NS + PASS_FACTOR * ctx->tenure.cost_ns &&
		    !try_to_admit(ctx, true, now))
			break;
	}
	return until;
}

/* Returns when it has to be called again. */
u64 gpurt_room_run(struct gpurt_device *dev, u64 now)
{
	struct gpurt_room *room = &dev->room;
	struct gpurt_context *ctx;

	if (now < room->next_ns)
		return room->next_ns;
	room->next_ns = GPURT_NEVER;
	if (room->claimant)
		serve(room->claimant, now);
	if (!room->claimant && !list_empty(&room->line))
		room->next_ns = admit(dev, now);

	if (!list_empty(&room->line)) {
		room->ordering = true;
		room->next_ns = min_t(u64, room->next_ns, now + ROUND_NS);
	} else if (room->ordering) {
		room->ordering = false;
		list_for_each_entry(ctx, &dev->contexts, device_node)
			gpurt_victim_release(ctx);
	}
	return room->next_ns;
}
