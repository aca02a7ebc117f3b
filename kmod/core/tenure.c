// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A context's reports and orders, and the requests of users that travel with them. */
#include "internal.h"

#define MAX_ERROR	4095	/* Linux's greatest errno */

static struct gpurt_room *room_of(const struct gpurt_context *ctx)
{
	return &ctx->vgpu->device->room;
}

/* Call it after changing the order. */
void gpurt_tenure_notify(struct gpurt_context *ctx)
{
	ctx->tenure.order.serial++;
	ctx->vgpu->device->arbiter->host->notify(ctx, GPURT_ENGINE_COPY, GPURT_EVENT_ORDER);
}

static void set_movable(struct gpurt_context *ctx, u64 bytes, u32 order_flags)
{
	room_of(ctx)->movable_bytes -= gpurt_tenure_movable(&ctx->tenure);
	ctx->tenure.movable_bytes = bytes;
	ctx->tenure.order.flags = order_flags;
	room_of(ctx)->movable_bytes += gpurt_tenure_movable(&ctx->tenure);
	room_of(ctx)->next_ns = 0;
}

static void set_swapped(struct gpurt_context *ctx, u64 bytes)
{
	u64 before = ctx->counters[GPURT_COUNTER_SWAPPED];

	gpurt_count(ctx, GPURT_COUNTER_SWAPPED, bytes - before);
	if (bytes <= before)
		return;
	gpurt_count(ctx, GPURT_COUNTER_SWAPPED_OUT, bytes - before);
	if (ctx->tenure.order.keep_bytes != GPURT_NONE && !ctx->tenure.evicting) {
		ctx->tenure.evicting = true;
		gpurt_count(ctx, GPURT_COUNTER_EVICTIONS, 1);
	}
}

/* Its vGPU's settings may have changed. */
void gpurt_tenure_describe(struct gpurt_context *ctx)
{
	u32 flags = ctx->vgpu->settings[GPURT_SETTING_SWAPPABLE] ? GPURT_ORDER_SWAPPABLE : 0;
	bool changed = flags != ctx->tenure.order.flags;

	set_movable(ctx, ctx->tenure.movable_bytes, flags);
	if (changed) {
		ctx->tenure.order.keep_bytes = GPURT_NONE;
		gpurt_tenure_notify(ctx);
	}
}

void gpurt_tenure_init(struct gpurt_context *ctx, u64 now)
{
	ctx->tenure.order.serial = 1;
	ctx->tenure.order.keep_bytes = GPURT_NONE;
	if (ctx->vgpu->settings[GPURT_SETTING_SWAPPABLE])
		ctx->tenure.order.flags = GPURT_ORDER_SWAPPABLE;
	INIT_LIST_HEAD(&ctx->tenure.line_node);
	room_of(ctx)->churned_ns = now;
}

void gpurt_tenure_exit(struct gpurt_context *ctx, u64 now)
{
	gpurt_room_claim(ctx, GPURT_CLAIM_NONE, now);
	gpurt_room_freed(ctx, gpurt_tenure_held(ctx));
	set_movable(ctx, 0, 0);
	set_swapped(ctx, 0);
	room_of(ctx)->churned_ns = now;
}

static int check_report(const struct gpurt_report *arg)
{
	if (arg->claim > GPURT_CLAIM_ENDLESS || arg->progress.pad ||
	    arg->progress.error > MAX_ERROR ||
	    (arg->flags & ~(GPURT_REPORT_SUSPENDED | GPURT_REPORT_WAKE | GPURT_REPORT_EXCLUSIVE)))
		return -EINVAL;
	if (max(arg->movable_bytes, max(arg->swapped_bytes, arg->short_bytes)) > GPURT_MAX_BYTES)
		return -ERANGE;
	return 0;
}

int gpurt_context_report(struct gpurt_context *ctx, struct gpurt_report *arg, u64 now)
{
	struct gpurt_tenure *tenure = &ctx->tenure;
	bool current_figure = arg->order.serial == tenure->order.serial;
	u64 had = tenure->movable_bytes;
	int err = check_report(arg);

	if (err)
		return err;
	tenure->reports = true;
	tenure->heard_ns = now;
	tenure->suspended = arg->flags & GPURT_REPORT_SUSPENDED;
	tenure->exclusive = arg->flags & GPURT_REPORT_EXCLUSIVE;
	tenure->progress = arg->progress;
	if (tenure->order.wish.id && tenure->order.wish.id == arg->progress.id) {
		memset(&tenure->order.wish, 0, sizeof(tenure->order.wish));
		gpurt_tenure_notify(ctx);
	}

	set_swapped(ctx, arg->swapped_bytes);
	set_movable(ctx, arg->movable_bytes, tenure->order.flags);
	if (arg->movable_bytes < had) {
		tenure->yielded_ns = now;
		gpurt_room_freed(ctx, had - arg->movable_bytes);
	}
	if (tenure->movable_bytes <= tenure->order.keep_bytes)
		gpurt_victim_release(ctx);

	gpurt_room_claim(ctx, arg->claim, now);
	if (ctx != room_of(ctx)->claimant || current_figure) {
		tenure->short_bytes = arg->short_bytes;
		tenure->measured = ctx == room_of(ctx)->claimant;
	}
	if (arg->flags & GPURT_REPORT_WAKE)
		gpurt_tenure_notify(ctx);

	gpurt_room_run(ctx->vgpu->device, now);
	gpurt_context_order(ctx, &arg->order);
	return 0;
}

bool gpurt_context_order(const struct gpurt_context *ctx, struct gpurt_order *arg)
{
	bool changed = arg->serial != ctx->tenure.order.serial;

	*arg = ctx->tenure.order;
	arg->evictable_bytes = room_of(ctx)->movable_bytes - gpurt_tenure_movable(&ctx->tenure);
	return changed;
}

static bool valid_wish(const struct gpurt_wish *wish)
{
	return wish->action <= GPURT_ACTION_MIGRATE && !(wish->flags & ~GPURT_WISH_FULL) &&
	       !wish->pad && (wish->id || !wish->action) &&
	       gpurt_terminated(wish->vgpu, sizeof(wish->vgpu)) &&
	       (wish->action == GPURT_ACTION_MIGRATE) == !!wish->vgpu[0];
}

int gpurt_request_find(const struct gpurt_arbiter *arb, const struct gpurt_request *arg,
		       struct gpurt_context **ctx)
{
	struct gpurt_vgpu *target;
	int err;

	if (!valid_wish(&arg->wish))
		return -EINVAL;
	err = gpurt_context_find(arb, arg->vgpu, arg->context, ctx);
	if (err)
		return err;
	if ((*ctx)->id != arg->context)
		return -ESRCH;
	return arg->wish.vgpu[0] ? gpurt_vgpu_find(arb, arg->wish.vgpu, &target) : 0;
}

int gpurt_context_request(struct gpurt_context *ctx, struct gpurt_request *arg)
{
	struct gpurt_wish *pending = &ctx->tenure.order.wish;

	if (arg->wish.action) {
		if (!ctx->tenure.reports)
			return -EOPNOTSUPP;
		*pending = arg->wish;
		gpurt_copy_name(pending->vgpu, arg->wish.vgpu);
		gpurt_tenure_notify(ctx);
	} else if (arg->wish.id && arg->wish.id == pending->id) {
		memset(pending, 0, sizeof(*pending));
		gpurt_tenure_notify(ctx);
	}
	arg->pending = pending->id;
	arg->progress = ctx->tenure.progress;
	return 0;
}
