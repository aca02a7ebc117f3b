// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Tenants that are many, one that scribbles, and the module going away beneath them. */
#include <signal.h>

#include "stress.h"

#define PROCESSES	8
#define MAX_CONTEXTS	256
#define SLICES_EACH	3
#define SCRIBBLERS	2

static const char *vgpus[PROCESSES];
static unsigned int contexts_each, *nr_served;

/* Half of its contexts have a control page. All go on working until the process is killed. */
static void join_crowd(unsigned int index)
{
	struct worker workers[MAX_CONTEXTS / PROCESSES] = {};
	unsigned int i, slices[ARRAY_LENGTH(workers)] = {};

	become(CULPRIT, STAFF);
	for (i = 0; i < contexts_each; i++) {
		const char *name = PICK(vgpus);

		workers[i].tenant = i % 2 ? attach_gated(name) : (struct tenant){ attach(name) };
	}
	for (;;) {
		for (i = 0; i < contexts_each; i++)
			if (work(&workers[i]) && ++slices[i] == SLICES_EACH)
				COUNT(*nr_served);
		usleep(20000);
	}
}

void crowd_device(unsigned int contexts)
{
	unsigned int i, served, attached = 0;
	pid_t pids[PROCESSES];

	MUST(contexts <= MAX_CONTEXTS);
	contexts_each = contexts / PROCESSES;
	nr_served = shared_memory(sizeof(*nr_served));
	for (i = 0; i < PROCESSES; i++)
		vgpus[i] = culprits_vgpu("crowd", i);
	for (i = 0; i < PROCESSES; i++)
		pids[i] = spawn(join_crowd, i);

	/* Each wait is for one more, so that a slow machine has time for all. */
	while ((served = LOAD(*nr_served)) < contexts)
		MUST(EVENTUALLY(LOAD(*nr_served) > served));
	await_witness();
	for (i = 0; i < PROCESSES; i++)
		attached += get_vgpu(vgpus[i]).nr_contexts;
	MUST(attached == contexts);

	for (i = 0; i < PROCESSES; i++)
		kill(pids[i], SIGKILL);
	for (i = 0; i < PROCESSES; i++)
		MUST(exit_status(pids[i]) == 128 + SIGKILL);
}

void deface(struct gpurt_control *page)
{
	static const __u32 steps[] = { 0, 1, -1, 200, LONG_US, 1U << 28, ~0U >> 1, 1U << 31 };
	struct gpurt_engine_control *engine = &PICK(page->engines);
	struct gpurt_lane_control *lane = &engine->lanes[below(2) ? 0 : below(GPURT_LANES)];
	__u32 i, done = LOAD(lane->gate) - PICK(steps), *words = (__u32 *)page;

	switch (below(16)) {
	case 0:
		for (i = 0; i < GPURT_CONTROL_SIZE / sizeof(*words); i++)
			words[i] = random_bits();
		break;
	case 1:
		memset(page, below(2) ? 0 : 0xff, GPURT_CONTROL_SIZE);
		break;
	case 2 ... 5:
		words[below(sizeof(*page) / sizeof(*words))] = random_bits();
		break;
	default:
		/* Marks near the gate are believed, and so get further than noise. */
		STORE(engine->nr_lanes, below(GPURT_LANES + 2));
		STORE(lane->mark, GPURT_MARK(done, done + PICK(steps)));
		STORE(lane->submitted, done + PICK(steps));
	}
}

static struct tenant defaced;

static void keep_defacing(unsigned int kicks)
{
	struct gpurt_kick kick = {};

	while (kicks--) {
		deface(defaced.page);
		MUST(!call(defaced.fd, GPURT_IOC_KICK, &kick));
		deface(defaced.page);
		/* The timer must get to see some of it too. */
		if (!below(16))
			usleep(below(2000));
	}
}

void scribble(unsigned int kicks)
{
	const char *name = culprits_vgpu("scribbler", 0);
	pid_t pids[SCRIBBLERS];
	unsigned int i;

	become(CULPRIT, STAFF);
	defaced = attach_gated(name);
	for (i = 0; i < SCRIBBLERS; i++)
		pids[i] = spawn(keep_defacing, kicks / SCRIBBLERS);
	for (i = 0; i < SCRIBBLERS; i++)
		MUST(!exit_status(pids[i]));
	await_witness();
	MUST(counter(name, GPURT_COUNTER_GRANTS));
}

/* Files in sysfs do not pin the module, so these race with every step of its going. */
static void keep_looking(unsigned int unused)
{
	static const char *const paths[] = {
		CONTROL, "/dev/gpurt/default.0", "/sys/class/gpurt/witness/gpu_time_ns",
		"/sys/class/gpurt/default.1/cgroup", "/sys/class/gpurt/device:0/policy",
	};
	char text[64];

	for (;;) {
		int fd = open(PICK(paths), O_RDONLY);

		if (fd >= 0) {
			MUST(read(fd, text, sizeof(text)) > 0 ||
			     errno == EINVAL || errno == ENODEV);
			close(fd);
		}
		usleep(below(10000));
	}
}

void reload_module(unsigned int cycles)
{
	pid_t onlooker;

	close(control);
	MUST(unload_module("gpurt") == EWOULDBLOCK);
	STORE(witness->roaming, true);
	onlooker = spawn(keep_looking, 0);
	while (cycles--) {
		unsigned int attaches;

		MUST(EVENTUALLY(!unload_module("gpurt")));
		attaches = LOAD(witness->attaches);
		MUST(!load_module(MODULE));
		furnish();
		await_witness();
		MUST(LOAD(witness->attaches) > attaches);
	}
	kill(onlooker, SIGKILL);
	MUST(exit_status(onlooker) == 128 + SIGKILL);
}
