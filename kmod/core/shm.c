// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Segments. Where System V leaves a choice, they behave as Linux's do. */
#include "internal.h"
#include "shm.h"

#define MAX_ID		0x7fffffffU	/* programs keep ids in an int */
#define MODE_BITS	0777U
#define MAY_LOOK	04U
#define MAY_STORE	02U

void gpurt_shm_init(struct gpurt_shm *shm, u32 seed)
{
	*shm = (struct gpurt_shm){ .max_segments = GPURT_MAX_SEGMENTS, .last_id = seed & MAX_ID };
	INIT_LIST_HEAD(&shm->segments);
	INIT_LIST_HEAD(&shm->ended);
}

void gpurt_shm_info(const struct gpurt_shm *shm, struct gpurt_shm_info *arg)
{
	*arg = (struct gpurt_shm_info){
		.max_segments = shm->max_segments,
		.max_user_segments = GPURT_MAX_USER_SEGMENTS,
		.max_attachments = GPURT_MAX_ATTACHMENTS,
		.nr_segments = shm->nr_segments,
	};
}

static bool is_visible(const struct gpurt_segment *segment, const struct gpurt_shm_caller *caller)
{
	return caller->administers || caller->ipc_space == segment->ipc_space;
}

static bool is_owner(const struct gpurt_shm_stat *stat, const struct gpurt_shm_caller *caller)
{
	return caller->administers || caller->uid == stat->uid || caller->uid == stat->creator_uid;
}

/* @wanted is one octal digit of a mode. */
static bool permits(const struct gpurt_shm_stat *stat, const struct gpurt_shm_caller *caller,
		    u32 wanted)
{
	u32 granted = stat->mode;

	if (is_owner(stat, caller))
		granted >>= 6;
	else if (caller->in_group(caller, stat->gid) || caller->in_group(caller, stat->creator_gid))
		granted >>= 3;
	return caller->administers || !(wanted & ~granted);
}

static struct gpurt_segment *by_id(const struct gpurt_shm *shm, u32 id)
{
	struct gpurt_segment *segment;

	list_for_each_entry(segment, &shm->segments, node)
		if (segment->stat.id == id)
			return segment;
	return NULL;
}

static struct gpurt_segment *by_key(const struct gpurt_shm *shm, const struct gpurt_device *dev,
				    u64 ipc_space, u32 key)
{
	struct gpurt_segment *segment;

	list_for_each_entry(segment, &shm->segments, node)
		if (segment->stat.key == key && segment->ipc_space == ipc_space &&
		    segment->vgpu->device == dev)
			return segment;
	return NULL;
}

static int find(const struct gpurt_shm *shm, u32 id, const struct gpurt_shm_caller *caller,
		struct gpurt_segment **segment)
{
	*segment = by_id(shm, id);
	return *segment && is_visible(*segment, caller) ? 0 : -ENOENT;
}

static int find_owned(const struct gpurt_shm *shm, u32 id, const struct gpurt_shm_caller *caller,
		      struct gpurt_segment **segment)
{
	return find(shm, id, caller, segment) ?: is_owner(&(*segment)->stat, caller) ? 0 : -EPERM;
}

/* As with contexts, no user takes more than is left, so the next one always finds room. */
static int check_room(const struct gpurt_shm *shm, const struct gpurt_shm_caller *caller)
{
	u32 held = 0, left = shm->max_segments - shm->nr_segments;
	struct gpurt_segment *segment;

	if (!left)
		return -ENOSPC;
	if (caller->administers)
		return 0;
	list_for_each_entry(segment, &shm->segments, node)
		held += segment->stat.creator_uid == caller->uid;
	return held >= GPURT_MAX_USER_SEGMENTS || held >= left ? -EUSERS : 0;
}

static int make(struct gpurt_shm *shm, const struct gpurt_sharer *sharer, struct gpurt_shm_get *arg,
		const struct gpurt_shm_caller *caller, struct gpurt_segment *segment)
{
	struct gpurt_vgpu *vgpu = sharer->ctx->vgpu;
	int err;

	if (!arg->size)
		return -EINVAL;
	if (arg->size > vgpu->device->memory_bytes)
		return -EFBIG;
	err = check_room(shm, caller);
	if (err)
		return err;

	do {
		shm->last_id = shm->last_id % MAX_ID + 1;
	} while (by_id(shm, shm->last_id));

	*segment = (struct gpurt_segment){
		.ipc_space = caller->ipc_space,
		.stat = {
			.id = shm->last_id,
			.key = arg->key,
			.state = GPURT_SHM_EMPTY,
			.size = arg->size,
			.uid = caller->uid,
			.gid = caller->gid,
			.creator_uid = caller->uid,
			.creator_gid = caller->gid,
			.creator_pid = caller->pid,
			.mode = arg->mode,
			.change_time = caller->time,
			.device = vgpu->device->index,
		},
		.vgpu = vgpu,
		.maker = sharer,
	};
	list_add_tail(&segment->node, &shm->segments);
	list_add_tail(&segment->vgpu_node, &vgpu->segments);
	shm->nr_segments++;
	vgpu->nr_segments++;
	arg->id = segment->stat.id;
	arg->made = 1;
	return 0;
}

int gpurt_shm_get(struct gpurt_shm *shm, const struct gpurt_sharer *sharer,
		  struct gpurt_shm_get *arg, const struct gpurt_shm_caller *caller,
		  struct gpurt_segment *spare)
{
	const u32 only_new = GPURT_SHM_GET_CREATE | GPURT_SHM_GET_EXCLUSIVE;
	struct gpurt_segment *segment;

	if ((arg->flags & ~only_new) || (arg->mode & ~MODE_BITS) || arg->pad)
		return -EINVAL;
	if (arg->key == GPURT_SHM_PRIVATE)
		return make(shm, sharer, arg, caller, spare);
	segment = by_key(shm, sharer->ctx->vgpu->device, caller->ipc_space, arg->key);
	if (!segment && (arg->flags & GPURT_SHM_GET_CREATE))
		return make(shm, sharer, arg, caller, spare);

	if (!segment)
		return -ENOENT;
	if (arg->flags == only_new)
		return -EEXIST;
	if (arg->size > segment->stat.size)
		return -EINVAL;
	if (!permits(&segment->stat, caller, (arg->mode >> 6 | arg->mode >> 3 | arg->mode) & 07))
		return -EACCES;
	if (segment->maker)
		return -EINPROGRESS;
	arg->id = segment->stat.id;
	arg->made = 0;
	return 0;
}

int gpurt_shm_select_empty(const struct gpurt_shm *shm, const struct gpurt_sharer *sharer,
			   const struct gpurt_shm_fill *arg, struct gpurt_segment **segment)
{
	if (arg->flags || arg->pad)
		return -EINVAL;
	*segment = by_id(shm, arg->id);
	if (!*segment || (*segment)->maker != sharer)
		return -ENOENT;
	if (arg->bytes < (*segment)->stat.size)
		return -EINVAL;
	return arg->bytes > (*segment)->vgpu->device->memory_bytes ? -EFBIG : 0;
}

int gpurt_segment_fill(struct gpurt_segment *segment, const struct gpurt_shm_fill *arg)
{
	u64 *held = &segment->maker->ctx->counters[GPURT_COUNTER_MEMORY];

	if (arg->bytes > *held)
		return -ERANGE;
	/* The vGPU's total stays as it is. */
	*held -= arg->bytes;
	segment->stat.bytes = arg->bytes;
	segment->stat.state = GPURT_SHM_READY;
	segment->maker = NULL;
	return 0;
}

static void count_attached(struct gpurt_sharer *sharer, u64 bytes)
{
	struct gpurt_tenure *tenure = &sharer->ctx->tenure;

	WRITE_ONCE(tenure->attached_bytes, tenure->attached_bytes + bytes);
}

int gpurt_shm_attach(const struct gpurt_shm *shm, struct gpurt_sharer *sharer,
		     struct gpurt_shm_attach *arg, const struct gpurt_shm_caller *caller,
		     struct gpurt_segment **segment)
{
	struct gpurt_shm_stat *stat;
	int err;

	if ((arg->flags & ~GPURT_SHM_ATTACH_READ_ONLY) || arg->pad)
		return -EINVAL;
	err = find(shm, arg->id, caller, segment);
	if (err)
		return err;
	stat = &(*segment)->stat;
	if (!permits(stat, caller, arg->flags ? MAY_LOOK : MAY_LOOK | MAY_STORE))
		return -EACCES;
	if ((*segment)->vgpu->device != sharer->ctx->vgpu->device)
		return -EXDEV;
	if ((*segment)->maker)
		return -EINPROGRESS;
	if (sharer->nr_attachments == GPURT_MAX_ATTACHMENTS)
		return -EMLINK;

	sharer->attachments[sharer->nr_attachments++] = *segment;
	count_attached(sharer, stat->bytes);
	stat->nr_attachments++;
	stat->last_pid = caller->pid;
	stat->attach_time = caller->time;
	arg->bytes = stat->bytes;
	return 0;
}

/* Ids wrap, so the list is not in their order. */
static struct gpurt_segment *first_from(const struct gpurt_shm *shm, u32 id,
					const struct gpurt_shm_caller *caller)
{
	struct gpurt_segment *segment, *first = NULL;

	list_for_each_entry(segment, &shm->segments, node)
		if (segment->stat.id >= id && is_visible(segment, caller) &&
		    (!first || segment->stat.id < first->stat.id))
			first = segment;
	return first;
}

int gpurt_shm_stat(const struct gpurt_shm *shm, struct gpurt_shm_stat *arg,
		   const struct gpurt_shm_caller *caller)
{
	struct gpurt_segment *segment;
	u32 flags = arg->flags;

	if ((flags & ~GPURT_SHM_STAT_NEXT) || arg->pad)
		return -EINVAL;
	segment = first_from(shm, arg->id, caller);
	if (!segment || (!flags && segment->stat.id != arg->id))
		return -ENOENT;
	if (!flags && !permits(&segment->stat, caller, MAY_LOOK))
		return -EACCES;

	*arg = segment->stat;
	arg->flags = flags;
	gpurt_copy_name(arg->vgpu, segment->vgpu->name);
	return 0;
}

int gpurt_shm_set(const struct gpurt_shm *shm, const struct gpurt_shm_set *arg,
		  const struct gpurt_shm_caller *caller)
{
	struct gpurt_segment *segment;
	int err;

	if (arg->flags || arg->pad || (arg->mode & ~MODE_BITS) || arg->uid == U32_MAX ||
	    arg->gid == U32_MAX)
		return -EINVAL;
	err = find_owned(shm, arg->id, caller, &segment);
	if (err)
		return err;

	segment->stat.uid = arg->uid;
	segment->stat.gid = arg->gid;
	segment->stat.mode = arg->mode;
	segment->stat.change_time = caller->time;
	return 0;
}

static void end_if_unused(struct gpurt_shm *shm, struct gpurt_segment *segment)
{
	if (segment->stat.state != GPURT_SHM_REMOVED || segment->stat.nr_attachments)
		return;
	list_move_tail(&segment->node, &shm->ended);
	shm->nr_segments--;
}

static void drop_attachment(struct gpurt_shm *shm, struct gpurt_sharer *sharer, u32 index, u32 pid,
			    u64 time)
{
	struct gpurt_segment *segment = sharer->attachments[index];

	sharer->attachments[index] = sharer->attachments[--sharer->nr_attachments];
	count_attached(sharer, -segment->stat.bytes);
	segment->stat.nr_attachments--;
	segment->stat.last_pid = pid;
	segment->stat.detach_time = time;
	end_if_unused(shm, segment);
}

int gpurt_shm_detach(struct gpurt_shm *shm, struct gpurt_sharer *sharer,
		     const struct gpurt_shm_id *arg, const struct gpurt_shm_caller *caller)
{
	u32 i;

	if (arg->flags)
		return -EINVAL;
	for (i = 0; i < sharer->nr_attachments; i++) {
		if (sharer->attachments[i]->stat.id == arg->id) {
			drop_attachment(shm, sharer, i, caller->pid, caller->time);
			return 0;
		}
	}
	return -ENOENT;
}

static void mark_removed(struct gpurt_shm *shm, struct gpurt_segment *segment)
{
	if (segment->stat.state == GPURT_SHM_REMOVED)
		return;
	segment->stat.state = GPURT_SHM_REMOVED;
	segment->stat.key = GPURT_SHM_PRIVATE;
	segment->maker = NULL;
	segment->vgpu->nr_segments--;
	end_if_unused(shm, segment);
}

int gpurt_shm_remove(struct gpurt_shm *shm, const struct gpurt_shm_id *arg,
		     const struct gpurt_shm_caller *caller, struct gpurt_vgpu **vgpu)
{
	struct gpurt_segment *segment;
	int err;

	if (arg->flags)
		return -EINVAL;
	err = find_owned(shm, arg->id, caller, &segment);
	if (err)
		return err;
	*vgpu = segment->vgpu;
	mark_removed(shm, segment);
	return 0;
}

void gpurt_shm_leave(struct gpurt_shm *shm, struct gpurt_sharer *sharer, u64 time)
{
	struct gpurt_segment *segment, *next;

	while (sharer->nr_attachments)
		drop_attachment(shm, sharer, 0, sharer->ctx->pid, time);
	list_for_each_entry_safe(segment, next, &shm->segments, node)
		if (segment->maker == sharer)
			mark_removed(shm, segment);
}

void gpurt_shm_clear(struct gpurt_shm *shm)
{
	struct gpurt_segment *segment, *next;

	list_for_each_entry_safe(segment, next, &shm->segments, node)
		mark_removed(shm, segment);
}

struct gpurt_segment *gpurt_shm_ended(const struct gpurt_shm *shm)
{
	if (list_empty(&shm->ended))
		return NULL;
	return list_first_entry(&shm->ended, struct gpurt_segment, node);
}

void gpurt_segment_release(struct gpurt_segment *segment)
{
	segment->vgpu->counters[GPURT_COUNTER_MEMORY] -= segment->stat.bytes;
	list_del_init(&segment->vgpu_node);
	list_del_init(&segment->node);
}

/*
 * Another vGPU's process may keep a removed segment attached for any time, and must not keep @vgpu
 * by that. The memory is still taken, so the device's default vGPU has the charge from now on.
 */
void gpurt_shm_bequeath(struct gpurt_vgpu *vgpu)
{
	struct gpurt_vgpu *heir = gpurt_default_vgpu(vgpu->device);
	struct gpurt_segment *segment, *next;

	list_for_each_entry_safe(segment, next, &vgpu->segments, vgpu_node) {
		vgpu->counters[GPURT_COUNTER_MEMORY] -= segment->stat.bytes;
		heir->counters[GPURT_COUNTER_MEMORY] += segment->stat.bytes;
		segment->vgpu = heir;
		list_move_tail(&segment->vgpu_node, &heir->segments);
	}
}
