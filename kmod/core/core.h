/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The core as a host sees it. The hosts are gpurt.ko, gpurtd and the simulator.
 *
 * An arbiter has devices, a device has vGPUs, and a vGPU has contexts. The core takes no
 * lock, allocates nothing and reads no clock. The host allocates each object (usually
 * inside one of its own), checks privileges, and passes in the time. The core checks every
 * argument, writes the gates, and says when it wants to run next. Functions that return
 * int return zero or a negative errno, and change nothing when they fail.
 *
 * The host provides two locks, taken in this order:
 *
 *   [A] the arbiter's, over which objects exist and what they are called. It may sleep.
 *   [D] each device's, over everything that scheduling and accounting touch.
 *
 * Members and functions name the locks that they need. A member marked [A+D] is written
 * under both and may be read under either; one with no mark is constant after init.
 *
 * After any function that takes @now, and before dropping [D], call gpurt_device_run().
 * Time is in nanoseconds, and never goes backwards on one device.
 */
#ifndef GPURT_CORE_CORE_H
#define GPURT_CORE_CORE_H

#include "engine.h"
#include "room.h"

#define GPURT_MAX_DEVICES	64
#define GPURT_MAX_POLICIES	32
#define GPURT_MAX_VGPUS		1024
#define GPURT_MAX_CONTEXTS	1024	/* on one device */
#define GPURT_MAX_USER_CONTEXTS	256	/* of those, for one user other than root */

/* The core's and then the policy's. */
#define GPURT_PARAM_SLOTS	(GPURT_PARAM_POLICY + GPURT_POLICY_PARAMS)

/**
 * struct gpurt_arbiter - the root of all objects
 * @host: what it asks of its host
 * @max_vgpus: GPURT_MAX_VGPUS, unless the host changes it after init
 * @max_contexts: likewise, GPURT_MAX_CONTEXTS
 * @policies: [A] those on offer, ending with NULL; the first is the default, and stays
 * @builtin: those that it began with, whose picks need no check
 * @devices: [A] by index
 * @nr_devices: [A] how many there are
 * @vgpus: [A] of all devices, by rising id
 * @nr_vgpus: [A] how many there are
 * @last_id: [A] the id last given to a vGPU or context
 */
struct gpurt_arbiter {
	const struct gpurt_host *host;
	u32 max_vgpus;
	u32 max_contexts;
	const struct gpurt_policy *policies[GPURT_MAX_POLICIES + 1];
	const struct gpurt_policy *const *builtin;
	struct gpurt_device *devices[GPURT_MAX_DEVICES];
	u32 nr_devices;
	struct list_head vgpus;
	u32 nr_vgpus;
	u64 last_id;
};

/**
 * enum gpurt_event - what happened to a context on an engine
 * @GPURT_EVENT_ARRIVE: it has work that is ready, after having none
 * @GPURT_EVENT_GRANT: its turn begins
 * @GPURT_EVENT_PREEMPT: its turn ends though it has work; what has passed a gate runs on
 * @GPURT_EVENT_DONE: nothing of it is running any more
 * @GPURT_EVENT_OVERDUE: a slice has run far past its prediction
 * @GPURT_EVENT_PASS: a slice announced by gpurt_context_submit() is granted; wake the
 *	context's sleepers, who then ask gpurt_context_granted()
 * @GPURT_EVENT_RELEASE: a job is released; the engine's entity says when, and when it is due
 * @GPURT_EVENT_END: a task has marked the end of a job
 * @GPURT_EVENT_MISS: that was after its deadline
 * @GPURT_EVENT_HUNG: a slice has been overdue for the watchdog's time
 * @GPURT_EVENT_ORDER: its order has changed; wake those who then ask gpurt_context_order()
 * @GPURT_EVENT_STOP: its running work must be gone within a latency
 * @GPURT_EVENT_LATE: it took longer
 */
enum gpurt_event {
	GPURT_EVENT_ARRIVE,
	GPURT_EVENT_GRANT,
	GPURT_EVENT_PREEMPT,
	GPURT_EVENT_DONE,
	GPURT_EVENT_OVERDUE,
	GPURT_EVENT_PASS,
	GPURT_EVENT_RELEASE,
	GPURT_EVENT_END,
	GPURT_EVENT_MISS,
	GPURT_EVENT_HUNG,
	GPURT_EVENT_ORDER,
	GPURT_EVENT_STOP,
	GPURT_EVENT_LATE,
};

/**
 * struct gpurt_host - called under [D], from whatever runs the device; they must not call
 *	into the core
 */
struct gpurt_host {
	/** @notify: Something has happened to @ctx. */
	void (*notify)(struct gpurt_context *ctx, enum gpurt_engine_id engine,
		       enum gpurt_event event);

	/** @task_priority: Optional. The CPU priority of @ctx's process, up to 255. */
	u32 (*task_priority)(struct gpurt_context *ctx);

	/** @policy_failed: Optional. The default is about to replace @dev's policy, for @why. */
	void (*policy_failed)(struct gpurt_device *dev, const char *why);

	/** @task_stopped: Optional. Whether a signal, a debugger or a freezer holds the process. */
	bool (*task_stopped)(struct gpurt_context *ctx);

	/** @task_kill: Optional. Kill @ctx's process, if the user who attached could. */
	void (*task_kill)(struct gpurt_context *ctx);
};

/**
 * struct gpurt_caller - who asks
 * @pid: its process
 * @uid: its effective user
 * @cgroup: as much as fits of its path in the v2 hierarchy, or empty. That is a byte more than
 *	can be bound, which tells a child of that cgroup from a sibling with a longer name.
 */
struct gpurt_caller {
	u32 pid;
	u32 uid;
	char cgroup[GPURT_CGROUP_SIZE + 1];
};

/**
 * struct gpurt_device - a physical GPU
 * @arbiter: its arbiter
 * @index: its place there
 * @uuid: its identity
 * @name: its model
 * @memory_bytes: its memory
 * @policy: [D] picks the next vGPU
 * @params: [D] by &enum gpurt_param
 * @vgpus: [A+D] its vGPUs, the default one first
 * @contexts: [A+D] those of all of them, by rising id
 * @nr_contexts: [A+D] how many there are
 * @short_slices: [D] some of them may have to give way at any moment
 * @engines: [D] by &enum gpurt_engine_id
 * @room: [D] who waits for its memory
 */
struct gpurt_device {
	struct gpurt_arbiter *arbiter;
	u32 index;
	u8 uuid[GPURT_UUID_SIZE];
	char name[GPURT_NAME_SIZE];
	u64 memory_bytes;
	const struct gpurt_policy *policy;
	u64 params[GPURT_PARAM_SLOTS];
	struct list_head vgpus;
	struct list_head contexts;
	u32 nr_contexts;
	bool short_slices;
	struct gpurt_engine engines[GPURT_NR_ENGINES];
	struct gpurt_room room;
};

/**
 * struct gpurt_vgpu - a part of a device
 * @device: its device
 * @arbiter_node: [A] in &gpurt_arbiter.vgpus
 * @device_node: [A+D] in &gpurt_device.vgpus
 * @id: never used again; zero until it is added
 * @name: unique in the arbiter
 * @flags: [A+D] GPURT_VGPU_*
 * @creator: the user who created it
 * @settings: [A+D] by &enum gpurt_setting
 * @cgroup: [A+D] the path that is bound to it, or empty
 * @contexts: [A+D] by rising id
 * @nr_contexts: [A+D] how many there are
 * @segments: [A] those of shm.h that are charged to it
 * @nr_segments: [A] how many of them are not removed
 * @marks_jobs: [D] one of them has marked a job, so releases are not inferred
 * @counters: [D] by &enum gpurt_counter
 * @flows: [D] by &enum gpurt_engine_id
 */
struct gpurt_vgpu {
	struct gpurt_device *device;
	struct list_head arbiter_node;
	struct list_head device_node;
	u64 id;
	char name[GPURT_NAME_SIZE];
	u32 flags;
	u32 creator;
	u64 settings[GPURT_NR_SETTINGS];
	char cgroup[GPURT_CGROUP_SIZE];
	struct list_head contexts;
	u32 nr_contexts;
	struct list_head segments;
	u32 nr_segments;
	bool marks_jobs;
	u64 counters[GPURT_NR_COUNTERS];
	struct gpurt_flow flows[GPURT_NR_ENGINES];
};

/**
 * struct gpurt_context - one process on one vGPU
 * @vgpu: its vGPU
 * @vgpu_node: [A+D] in &gpurt_vgpu.contexts
 * @device_node: [A+D] in &gpurt_device.contexts
 * @id: never used again
 * @pid: its process
 * @uid: its user
 * @flags: GPURT_ATTACH_*
 * @between_jobs: [D] the last thing that it marked was the end of a job
 * @killed: [D] the watchdog has asked the host to kill its process
 * @counters: [D] by &enum gpurt_counter
 * @queues: [D] by &enum gpurt_engine_id
 * @tenure: [D] where its memory is
 */
struct gpurt_context {
	struct gpurt_vgpu *vgpu;
	struct list_head vgpu_node;
	struct list_head device_node;
	u64 id;
	u32 pid;
	u32 uid;
	u32 flags;
	bool between_jobs;
	bool killed;
	u64 counters[GPURT_NR_COUNTERS];
	struct gpurt_queue queues[GPURT_NR_ENGINES];
	struct gpurt_tenure tenure;
};

/* Names of the values, as sysfs spells them, and of the states. */
const char *gpurt_setting_name(enum gpurt_setting setting);
const char *gpurt_param_name(enum gpurt_param param);
const char *gpurt_counter_name(enum gpurt_counter counter);
const char *gpurt_state_name(enum gpurt_state state);

/* arbiter.c. All but the first two need [A]. */
void gpurt_arbiter_init(struct gpurt_arbiter *arb, const struct gpurt_policy *const *policies,
			const struct gpurt_host *host);
void gpurt_arbiter_info(struct gpurt_info *arg);
/* ENODEV if there is no such device. */
int gpurt_device_find(const struct gpurt_arbiter *arb, u32 index, struct gpurt_device **dev);
/* @name is an array from an argument: EINVAL if it is unterminated, ENOENT if unknown. */
int gpurt_vgpu_find(const struct gpurt_arbiter *arb, const char *name, struct gpurt_vgpu **vgpu);
/* The same for the argument of GPURT_IOC_VGPU_REMOVE or GPURT_IOC_OPEN. */
int gpurt_vgpu_find_named(const struct gpurt_arbiter *arb, const struct gpurt_vgpu_name *arg,
			  struct gpurt_vgpu **vgpu);
/* The vGPU that GPURT_IOC_VGPU_GET asks for, by name or by id. */
int gpurt_vgpu_select(const struct gpurt_arbiter *arb, const struct gpurt_vgpu_get *arg,
		      struct gpurt_vgpu **vgpu);
/* The context that GPURT_IOC_CONTEXT_GET asks for: ENOENT for the vGPU, ESRCH past the last. */
int gpurt_context_select(const struct gpurt_arbiter *arb, const struct gpurt_context_get *arg,
			 struct gpurt_context **ctx);

/* access.c. All need [A]. */
int gpurt_vgpu_resolve(const struct gpurt_arbiter *arb, struct gpurt_vgpu_resolve *arg,
		       const struct gpurt_caller *caller);
/* Who may open @vgpu, as a file's owner, group and mode... */
void gpurt_vgpu_access(const struct gpurt_vgpu *vgpu, u32 *uid, u32 *gid, u32 *mode);
/* ...besides those for whom this holds. */
bool gpurt_vgpu_binds_cgroup(const struct gpurt_vgpu *vgpu, const struct gpurt_caller *caller);

/* policy.c. [A] EINVAL for a bad name, flag or parameter, or no pick; EEXIST; ENOSPC. */
int gpurt_policy_register(struct gpurt_arbiter *arb, const struct gpurt_policy *policy);
/* [A] First call gpurt_device_drop_policy() for every device. */
void gpurt_policy_unregister(struct gpurt_arbiter *arb, const struct gpurt_policy *policy);
/* [A] */
int gpurt_policy_get(const struct gpurt_arbiter *arb, struct gpurt_policy_get *arg);
/* [D] Has the default take over if @dev uses @policy. */
void gpurt_device_drop_policy(struct gpurt_device *dev, const struct gpurt_policy *policy,
			      u64 now);

/*
 * Objects come to life in two steps, so that the host can do what may fail in between.
 * init validates and fills in the object, and leaves the arbiter as it was; add makes it
 * known. Hold [A] across both.
 */

/* device.c. A device and its default vGPU, @vgpu, are made together and never removed. */
int gpurt_device_init(struct gpurt_device *dev, struct gpurt_vgpu *vgpu,
		      struct gpurt_arbiter *arb, struct gpurt_device_add *arg, u32 uid);
void gpurt_device_add(struct gpurt_device *dev, struct gpurt_vgpu *vgpu);
/* [A] or [D] */
struct gpurt_vgpu *gpurt_default_vgpu(const struct gpurt_device *dev);
/* [D] */
int gpurt_device_get(const struct gpurt_device *dev, struct gpurt_device_get *arg);
/* [A+D] EBUSY if the policy does not admit the vGPUs. */
int gpurt_device_set(struct gpurt_device *dev, const struct gpurt_device_set *arg, u64 now);
/* [D] Accounts, schedules, and returns a later time at which to call it again, or GPURT_NEVER. */
u64 gpurt_device_run(struct gpurt_device *dev, u64 now);
/* [D] For a host that kicks reach slowly: whether there is work that an arrival may preempt. */
bool gpurt_device_preemptive(const struct gpurt_device *dev);
/* [D] Whether the top priority has submitted work since the last run, which is then due. */
bool gpurt_device_peek(struct gpurt_device *dev);

/* vgpu.c. init finds the device, so take [D] on @vgpu->device for add. */
int gpurt_vgpu_init(struct gpurt_vgpu *vgpu, struct gpurt_arbiter *arb,
		    const struct gpurt_vgpu_create *arg, u32 uid);
/* [A+D] EBUSY if the policy does not admit it. */
int gpurt_vgpu_add(struct gpurt_vgpu *vgpu);
/* [A] Whether it has contexts, or segments that are not removed. */
bool gpurt_vgpu_in_use(const struct gpurt_vgpu *vgpu);
/* [A+D] EBUSY while it is in use, EPERM for a default vGPU. */
int gpurt_vgpu_remove(struct gpurt_vgpu *vgpu);
/* [A+D] Like init, EDOM for a budget that its period or deadline cannot hold; EBUSY like add. */
int gpurt_vgpu_set(struct gpurt_vgpu *vgpu, const struct gpurt_vgpu_set *arg, u64 now);
/* [D] */
void gpurt_vgpu_get(const struct gpurt_vgpu *vgpu, struct gpurt_vgpu_get *arg);

/*
 * context.c. Every context has a control page, valid until it is removed: the client's with
 * GPURT_ATTACH_GATE, and otherwise a zeroed one that the host keeps to itself.
 */
int gpurt_context_init(struct gpurt_context *ctx, struct gpurt_vgpu *vgpu,
		       const struct gpurt_attach *arg, const struct gpurt_caller *caller);
/* [A+D] Sets @ctx->id. */
void gpurt_context_add(struct gpurt_context *ctx, struct gpurt_control *control, u64 now);
/* [A+D] Closes its gates and returns its memory. */
void gpurt_context_remove(struct gpurt_context *ctx, u64 now);
/* The rest need [D]. */
void gpurt_context_get(const struct gpurt_context *ctx, struct gpurt_context_get *arg);
enum gpurt_state gpurt_context_state(const struct gpurt_context *ctx);
int gpurt_context_kick(struct gpurt_context *ctx, const struct gpurt_kick *arg, u64 now);
int gpurt_context_submit(struct gpurt_context *ctx, struct gpurt_submit *arg, u64 now);
/* For an @arg that gpurt_context_submit() has accepted. */
bool gpurt_context_granted(const struct gpurt_context *ctx, const struct gpurt_submit *arg);
int gpurt_context_complete(struct gpurt_context *ctx, const struct gpurt_complete *arg, u64 now);
/* Checks all but the descriptor. The host then waits for the fence. */
int gpurt_context_fence(struct gpurt_context *ctx, const struct gpurt_fence *arg, u64 now);
/* The fence of an @arg that was accepted has signalled. Call it before the next run. */
void gpurt_context_signal(struct gpurt_context *ctx, const struct gpurt_fence *arg,
			  u64 signalled_ns, u64 now);

/* job.c. [D] */
int gpurt_context_job(struct gpurt_context *ctx, const struct gpurt_job *arg, u64 now);

/* memory.c. [D] EDQUOT past the quota, ERANGE for more than the context was charged. */
int gpurt_memory_charge(struct gpurt_context *ctx, struct gpurt_memory *arg);

/* tenure.c. [D] */
int gpurt_context_report(struct gpurt_context *ctx, struct gpurt_report *arg, u64 now);
/* [D] Fills in @arg, and tells whether its serial was another. */
bool gpurt_context_order(const struct gpurt_context *ctx, struct gpurt_order *arg);
/* [A] Checks @arg and finds its context. The host then checks that the caller may ask. */
int gpurt_request_find(const struct gpurt_arbiter *arb, const struct gpurt_request *arg,
		       struct gpurt_context **ctx);
/* [D] EOPNOTSUPP if the context has never reported. */
int gpurt_context_request(struct gpurt_context *ctx, struct gpurt_request *arg);

#endif
