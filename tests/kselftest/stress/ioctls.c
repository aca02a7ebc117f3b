// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Random ioctls from several threads, of which half are the administrator's.
 *
 * The threads share a few descriptors, and replace them under each other. Each call starts as
 * one that could succeed, and every fourth is then damaged. Tenants' commands reach both devices,
 * but the administrator's are kept from device 0: they could rightly starve the witness.
 * Some calls go to the command numbers that the table here lacks.
 */
#include <pthread.h>
#include <sys/syscall.h>

#include "stress.h"

#define THREADS		4
#define CONTROLS	3
#define CONTEXTS	12
#define LANES		2
#define SEGMENT_BYTES	4096

struct context {
	int fd;
	int memfd;
	struct gpurt_control *page;
	bool gated;
	__u64 id;
	__u64 serial;
	__u32 made;
	__u32 attached;
	__u32 submitted[GPURT_NR_ENGINES][LANES];
};

union argument {
	struct gpurt_policy_get policy_get;
	struct gpurt_device_add device_add;
	struct gpurt_device_get device_get;
	struct gpurt_device_set device_set;
	struct gpurt_vgpu_create create;
	struct gpurt_vgpu_get vgpu_get;
	struct gpurt_vgpu_set set;
	struct gpurt_vgpu_name name;
	struct gpurt_vgpu_resolve resolve;
	struct gpurt_trace_start trace_start;
	struct gpurt_trace_read trace_read;
	struct gpurt_attach attach;
	struct gpurt_submit submit;
	struct gpurt_complete complete;
	struct gpurt_memory memory;
	struct gpurt_job job;
	struct gpurt_report report;
	struct gpurt_request request;
	struct gpurt_shm_get shm_get;
	struct gpurt_shm_fill shm_fill;
	struct gpurt_shm_attach shm_attach;
	struct gpurt_shm_id shm_id;
	struct gpurt_shm_set shm_set;
	unsigned char bytes[2 * GPURT_MAX_ARG_SIZE];
};

/* The weights keep down those that take milliseconds. */
#define COMMAND(name, weight) { GPURT_IOC_##name, weight, #name }

static struct command {
	unsigned int cmd;
	unsigned int weight;
	const char *name;
	unsigned int calls;
	unsigned int successes;
} commands[] = {
	COMMAND(INFO, 20), COMMAND(POLICY_GET, 10), COMMAND(DEVICE_GET, 20), COMMAND(VGPU_GET, 30),
	COMMAND(VGPU_RESOLVE, 30), COMMAND(CONTEXT_GET, 30), COMMAND(TRACE_START, 5),
	COMMAND(TRACE_READ, 20), COMMAND(DEVICE_ADD, 3), COMMAND(DEVICE_SET, 20),
	COMMAND(VGPU_CREATE, 6), COMMAND(VGPU_SET, 25), COMMAND(VGPU_REMOVE, 3),
	COMMAND(ATTACH, 48), COMMAND(KICK, 150), COMMAND(SUBMIT, 180), COMMAND(COMPLETE, 160),
	COMMAND(MEMORY, 120), COMMAND(JOB, 120), COMMAND(SHM_GET, 20), COMMAND(SHM_FILL, 20),
	COMMAND(SHM_ATTACH, 20), COMMAND(SHM_DETACH, 20), COMMAND(SHM_INFO, 2),
	COMMAND(SHM_STAT, 10), COMMAND(SHM_SET, 10), COMMAND(SHM_REMOVE, 15),
	COMMAND(REPORT, 120), COMMAND(ORDER, 10), COMMAND(REQUEST, 20),
};

/* Those of Documentation/abi.md. */
static const int errors[] = {
	ENOTTY, EPERM, EINVAL, E2BIG, EFAULT, ENOENT, ENODEV, ENXIO, ESRCH, EALREADY, ENOTCONN,
	ERANGE, EEXIST, ENOSPC, EBUSY, EDOM, EISCONN, EBADF, EACCES, EOPNOTSUPP, ETIMEDOUT, EDQUOT,
	EUSERS, EFBIG, EINPROGRESS, EMEDIUMTYPE, EXDEV, EMLINK, EAGAIN,
};

/* The first two are on device 0. */
static const char *const names[] = { "near0", "near1", "default.1", "a", "b", "c", "d.1", "d.2" };
#define NEAR	2

static int controls[CONTROLS];
static struct context contexts[CONTEXTS];
static int segment_memory;
static __u64 cursors[2];
static unsigned int total, claimed;

static __u64 edge_value(void)
{
	__u64 value = (1ULL << below(64)) + below(3) - 1;

	return below(4) ? value : -value;
}

static __u64 some_time_ns(void)
{
	return 10000ULL << below(14);
}

static __u64 some_setting(unsigned int index)
{
	switch (index) {
	case GPURT_SETTING_MEMORY:
		return 1 + below(1 << 24);
	case GPURT_SETTING_USER:
		return below(2) ? CULPRIT : 0;
	case GPURT_SETTING_GROUP:
		return STAFF;
	case GPURT_SETTING_SWAPPABLE:
		return 1;
	case GPURT_SETTING_PERIOD ... GPURT_SETTING_BUDGET:
	case GPURT_SETTING_LATENCY:
		return some_time_ns();
	default:
		return 1 + below(GPURT_MAX_PRIORITY);
	}
}

static __u64 some_param(unsigned int index)
{
	switch (index) {
	case GPURT_PARAM_QUEUES:
		return 1 + below(2);
	case GPURT_PARAM_LOOK_AHEAD:
		return below(2);
	case GPURT_PARAM_SWAP_PERCENT:
		return 1 + below(100);
	case GPURT_PARAM_PREEMPT:
		return below(GPURT_PREEMPT_SWITCH + 1);
	case GPURT_PARAM_WATCHDOG:
		return 100 * MSEC;
	default:
		return some_time_ns();
	}
}

static void fill_values(struct gpurt_values *values, unsigned int count,
			__u64 (*some_value)(unsigned int index))
{
	do {
		unsigned int index = below(count);

		values->mask |= 1ULL << index;
		values->value[index] = below(4) ? some_value(index) : GPURT_NONE;
	} while (below(2));
}

static void fill_control(unsigned int cmd, union argument *arg)
{
	static const char *const policies[] = {
		"", "fair", "edf", "band", "credit", "fifo", "none"
	};
	static const char *const cgroups[] = { "", "", "", "none", "/a", "/a/b" };

	switch (cmd) {
	case GPURT_IOC_POLICY_GET:
	case GPURT_IOC_DEVICE_GET:
		arg->device_get.index = below(4);
		break;
	case GPURT_IOC_TRACE_START:
		arg->trace_start.device = below(2);
		break;
	case GPURT_IOC_TRACE_READ:
		arg->trace_read.device = below(2);
		arg->trace_read.cursor = LOAD(cursors[arg->trace_read.device]);
		break;
	case GPURT_IOC_VGPU_RESOLVE:
		if (below(2))
			sprintf(arg->resolve.wanted, "%s,%s", PICK(names), below(2) ? "d" : "a");
		arg->resolve.device = below(2);
		break;
	case GPURT_IOC_DEVICE_ADD:
		arg->device_add.uuid[1] = below(256);
		strcpy(arg->device_add.name, "Random GPU");
		break;
	case GPURT_IOC_DEVICE_SET:
		strcpy(arg->device_set.policy, PICK(policies));
		fill_values(&arg->device_set.params, GPURT_NR_PARAMS, some_param);
		break;
	case GPURT_IOC_VGPU_CREATE:
		strcpy(arg->create.name, PICK(names));
		arg->create.flags = below(2) ? GPURT_VGPU_TRANSIENT : GPURT_VGPU_DECLARED;
		fill_values(&arg->create.settings, GPURT_NR_SETTINGS, some_setting);
		strcpy(arg->create.cgroup, PICK(cgroups));
		break;
	case GPURT_IOC_VGPU_SET:
		strcpy(arg->set.name, PICK(names));
		fill_values(&arg->set.settings, GPURT_NR_SETTINGS, some_setting);
		strcpy(arg->set.cgroup, PICK(cgroups));
		break;
	case GPURT_IOC_REQUEST:
		strcpy(arg->request.vgpu, PICK(names));
		arg->request.context = LOAD(PICK(contexts).id);
		arg->request.wish = (struct gpurt_wish){ 1 + below(4), below(3) };
		break;
	case GPURT_IOC_VGPU_GET:
	case GPURT_IOC_VGPU_REMOVE:
	case GPURT_IOC_CONTEXT_GET:
		strcpy(arg->name.name, PICK(names));
		break;
	}
}

static void fill_context(unsigned int cmd, union argument *arg, struct context *ctx)
{
	__u32 engine = below(GPURT_NR_ENGINES), lane = below(LANES);
	__u32 *submitted = &ctx->submitted[engine][lane];
	__u64 release;

	switch (cmd) {
	case GPURT_IOC_ATTACH:
		if (ctx->gated)
			arg->attach = (struct gpurt_attach){ GPURT_ATTACH_GATE, ctx->memfd };
		break;
	case GPURT_IOC_KICK:
		deface(ctx->page);
		break;
	case GPURT_IOC_SUBMIT:
		STORE(*submitted, LOAD(*submitted) + below(1000));
		arg->submit = (struct gpurt_submit){ engine, lane, LOAD(*submitted) };
		break;
	case GPURT_IOC_COMPLETE:
		arg->complete = (struct gpurt_complete){ engine, lane, LOAD(*submitted) };
		break;
	case GPURT_IOC_MEMORY:
		arg->memory = (struct gpurt_memory){ below(1 << 16) - 30000LL, !below(8) };
		break;
	case GPURT_IOC_JOB:
		release = now_ns() - some_time_ns();
		arg->job.release_ns = release;
		arg->job.deadline_ns = below(2) ? release + some_time_ns() : 0;
		arg->job.end_ns = below(2) ? release + some_time_ns() : 0;
		break;
	case GPURT_IOC_REPORT:
		arg->report = (struct gpurt_report){
			below(1 << 16), below(1 << 16), below(1 << 16), below(4), below(4),
			{ below(5) }, { LOAD(ctx->serial) }
		};
		break;
	case GPURT_IOC_SHM_GET:
		arg->shm_get = (struct gpurt_shm_get){ below(8), below(4), SEGMENT_BYTES, 0666 };
		break;
	case GPURT_IOC_SHM_FILL:
		arg->shm_fill = (struct gpurt_shm_fill){
			LOAD(ctx->made), 0, SEGMENT_BYTES, segment_memory
		};
		break;
	case GPURT_IOC_SHM_DETACH:
		arg->shm_id.id = LOAD(ctx->attached);
		break;
	case GPURT_IOC_SHM_SET:
		arg->shm_set = (struct gpurt_shm_set){
			LOAD(ctx->made), 0, below(2) ? CULPRIT : 0, STAFF, below(01000)
		};
		break;
	case GPURT_IOC_SHM_ATTACH:
	case GPURT_IOC_SHM_STAT:
	case GPURT_IOC_SHM_REMOVE:
		arg->shm_id.id = LOAD(PICK(contexts).made);
		break;
	}
}

static void damage(union argument *arg, size_t size)
{
	do {
		/* Most of a long argument is ignored, and what is not comes early. */
		size_t at = below(below(2) || size < 128 ? size : 128);
		__u64 value = below(2) ? edge_value() : random_bits();
		size_t width = 1 << below(4);

		if (below(16))
			memcpy(arg->bytes + at / width * width, &value, width);
		else
			memset(arg->bytes + at, value, size - at);
	} while (!below(3));
}

/* Takes back whatever would rightly harm the witness, or this process. */
static void restrain(unsigned int cmd, union argument *arg)
{
	switch (cmd) {
	case GPURT_IOC_DEVICE_SET:
		arg->device_set.index = arg->device_set.index ?: 1;
		arg->device_set.params.value[GPURT_PARAM_WATCHDOG_KILL] = 0;
		break;
	case GPURT_IOC_VGPU_CREATE:
		arg->create.device = arg->create.device ?: 1;
		break;
	case GPURT_IOC_VGPU_SET:
	case GPURT_IOC_VGPU_REMOVE:
		if (!strncmp(arg->name.name, "near", 4) || !strcmp(arg->name.name, "default.0"))
			strcpy(arg->name.name, "a");
		break;
	case GPURT_IOC_SUBMIT:
		arg->submit.deadline_ns = below(16) ? 1 : now_ns() + below(MSEC);
		break;
	}
}

/* A file may become an executor, which would wait for a job for ever, as for an order. */
static int open_node(const char *name)
{
	char path[128];

	snprintf(path, sizeof(path), "/dev/gpurt/%s", name);
	return open(path, O_RDWR | O_NONBLOCK);
}

/* The number stays that of one of gpurt's nodes throughout. */
static void replace(int fd, const char *name)
{
	int fresh = open_node(name);

	if (fresh < 0)
		return;
	MUST(dup2(fresh, fd) == fd);
	close(fresh);
}

/* Mostly one that takes the command. */
static struct context *context_for(unsigned int cmd)
{
	struct context *ctx = &PICK(contexts);
	bool gated = cmd == GPURT_IOC_KICK;

	if (gated || cmd == GPURT_IOC_SUBMIT || cmd == GPURT_IOC_COMPLETE)
		while (ctx->gated != gated && below(8))
			ctx = &PICK(contexts);
	return ctx;
}

static struct command *pick_command(void)
{
	struct command *command;
	unsigned int weight = 0, ticket;

	for (command = commands; command < commands + ARRAY_LENGTH(commands); command++)
		weight += command->weight;
	for (command = commands, ticket = below(weight); ticket >= command->weight; command++)
		ticket -= command->weight;
	return command;
}

static bool documented(int err)
{
	unsigned int i;

	for (i = 0; i < ARRAY_LENGTH(errors); i++)
		if (errors[i] == err)
			return true;
	return false;
}

static void call_one(void)
{
	static __thread union argument arg;
	struct command *command = pick_command();
	unsigned int cmd = command->cmd;
	struct context *ctx = context_for(cmd);
	bool on_control = _IOC_NR(cmd) < _IOC_NR(GPURT_IOC_ATTACH);
	void *address = &arg;
	int err;

	if (cmd == GPURT_IOC_ATTACH && !below(8))
		replace(ctx->fd, PICK(names));
	if (cmd == GPURT_IOC_TRACE_START && !below(16))
		replace(PICK(controls), "control");
	memset(&arg, 0, _IOC_SIZE(cmd));
	if (on_control)
		fill_control(cmd, &arg);
	else
		fill_context(cmd, &arg, ctx);

	switch (below(32)) {
	case 0:
		cmd = _IOC(below(4), GPURT_IOC_TYPE, _IOC_NR(cmd), below(sizeof(arg)));
		break;
	case 1:
		on_control = !on_control;
		break;
	case 2:
		/* Linux maps nothing so low, and no program's memory is so high. */
		address = (void *)(below(2) ? below(4096) : -1UL - below(4096));
		break;
	case 3 ... 7:
		damage(&arg, _IOC_SIZE(cmd));
	}
	restrain(command->cmd, &arg);

	err = call(on_control ? PICK(controls) : ctx->fd, cmd, address);
	MUST(!err || documented(err));
	COUNT(command->calls);
	if (err)
		return;
	COUNT(command->successes);
	if (cmd == GPURT_IOC_ATTACH) {
		memset(ctx->submitted, 0, sizeof(ctx->submitted));
		STORE(ctx->id, arg.attach.id);
	}
	if (cmd == GPURT_IOC_REPORT)
		STORE(ctx->serial, arg.report.order.serial);
	if (cmd == GPURT_IOC_SHM_GET && arg.shm_get.made)
		STORE(ctx->made, arg.shm_get.id);
	if (command->cmd == GPURT_IOC_SHM_ATTACH) {
		STORE(ctx->attached, arg.shm_attach.id);
		close(arg.shm_attach.fd);
	}
	if (cmd == GPURT_IOC_TRACE_START)
		STORE(cursors[arg.trace_start.device % 2], arg.trace_start.cursor);
	if (cmd == GPURT_IOC_TRACE_READ)
		STORE(cursors[arg.trace_read.device % 2], arg.trace_read.cursor);
}

static bool in_table(unsigned int nr)
{
	unsigned int i;

	for (i = 0; i < ARRAY_LENGTH(commands); i++)
		if (_IOC_NR(commands[i].cmd) == nr)
			return true;
	return false;
}

/* A number that the module turns out to know is kept for a while. */
static void call_unlisted(void)
{
	static __thread union argument arg;
	static __thread unsigned int nr;
	static __thread bool on_control, known;

	if (!known || !below(32)) {
		do {
			nr = below(_IOC_NRMASK + 1);
		} while (in_table(nr));
		on_control = below(2);
	}
	memset(&arg, 0, GPURT_MAX_ARG_SIZE);
	if (below(2))
		damage(&arg, 32);
	known = call(on_control ? PICK(controls) : PICK(contexts).fd,
		     _IOC(below(4), GPURT_IOC_TYPE, nr, GPURT_MAX_ARG_SIZE), &arg) != ENOTTY;
}

static void *keep_calling(void *index)
{
	choose_stream((long)index);
	/* Unlike the C library's, these calls change one thread alone. */
	if ((long)index % 2)
		MUST(!syscall(SYS_setresgid, STAFF, STAFF, STAFF) &&
		     !syscall(SYS_setresuid, CULPRIT, CULPRIT, CULPRIT));
	while (COUNT(claimed) < total) {
		if (below(32))
			call_one();
		else
			call_unlisted();
	}
	return NULL;
}

/* Unlike all else, they would outlive this process. */
static void remove_segments(void)
{
	struct gpurt_shm_stat stat = { .flags = GPURT_SHM_STAT_NEXT };

	for (; !call(control, GPURT_IOC_SHM_STAT, &stat); stat.id++)
		MUST(!call(control, GPURT_IOC_SHM_REMOVE, &(struct gpurt_shm_id){ stat.id }));
}

void random_ioctls(unsigned int calls)
{
	unsigned int successes = 0;
	pthread_t threads[THREADS];
	struct command *command;
	long i;

	for (i = 0; i < NEAR; i++)
		culprits_vgpu("near", i);
	for (i = 0; i < CONTROLS; i++)
		controls[i] = open(CONTROL, O_RDWR);
	for (i = 0; i < CONTEXTS; i++) {
		int memfd = make_memfd(GPURT_CONTROL_SIZE, F_SEAL_SHRINK);

		contexts[i] = (struct context){
			open_node(names[i % 3]), memfd, map_page(memfd), i % 2
		};
	}

	segment_memory = make_memfd(SEGMENT_BYTES, F_SEAL_SHRINK | F_SEAL_GROW);

	total = calls;
	for (i = 0; i < THREADS; i++)
		MUST(!pthread_create(&threads[i], NULL, keep_calling, (void *)i));
	for (i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	remove_segments();

	for (command = commands; command < commands + ARRAY_LENGTH(commands); command++) {
		printf("# %-12s %6u of %6u succeeded\n", command->name, command->successes,
		       command->calls);
		MUST(command->successes || command->calls < 1000);
		successes += command->successes;
	}
	printf("# in all       %6u of %6u\n", successes, calls);
	MUST(successes > calls / 4);
}
