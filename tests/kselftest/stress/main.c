// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Runs the phases, and looks for what they have left behind. */
#include <getopt.h>
#include <kselftest.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "stress.h"

static const struct phase {
	const char *name;
	void (*run)(unsigned int count);
	unsigned int small, full;
} phases[] = {
	{ "kills",	kill_tenants,	24,	1000 },
	{ "contexts",	crowd_device,	32,	256 },
	{ "scribbles",	scribble,	300,	50000 },
	{ "reloads",	reload_module,	2,	100 },
	{ "ioctls",	random_ioctls,	4000,	1000000 },
};

static unsigned int seed = 1;
static __thread unsigned short sequence[3];

void choose_stream(unsigned int stream)
{
	sequence[0] = stream;
	sequence[1] = seed;
	sequence[2] = seed >> 16;
}

__u64 random_bits(void)
{
	__u64 high = jrand48(sequence);

	return high << 32 | (__u32)jrand48(sequence);
}

unsigned int below(unsigned int limit)
{
	return erand48(sequence) * limit;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	MUST(memory != MAP_FAILED);
	return memory;
}

pid_t spawn(void (*body)(unsigned int index), unsigned int index)
{
	unsigned int stream = random_bits();
	pid_t pid = fork();

	MUST(pid >= 0);
	if (pid)
		return pid;
	choose_stream(stream);
	body(index);
	_exit(0);
}

const char *culprits_vgpu(const char *prefix, unsigned int index)
{
	struct gpurt_vgpu_create arg = { "", 0, GPURT_VGPU_TRANSIENT, SETTING(GROUP, STAFF) };

	snprintf(arg.name, sizeof(arg.name), "%s%u", prefix, index);
	MUST(!call(control, GPURT_IOC_VGPU_CREATE, &arg));
	return strdup(arg.name);
}

static void check_vgpus_are_unused(void)
{
	struct gpurt_vgpu_get vgpu = {};

	while (!call(control, GPURT_IOC_VGPU_GET, &vgpu)) {
		MUST(!(vgpu.flags & GPURT_VGPU_TRANSIENT));
		MUST(!vgpu.nr_contexts && !vgpu.counters.value[GPURT_COUNTER_MEMORY]);
		vgpu = (struct gpurt_vgpu_get){ .id = vgpu.id + 1 };
	}
}

/* A user's count of locked pages does not show anywhere, but it is zero if one page fits. */
static void check_nothing_is_locked(unsigned int unused)
{
	const struct rlimit one_page = { getpagesize(), getpagesize() };
	const char *name = culprits_vgpu("probe", 0);

	MUST(!setrlimit(RLIMIT_MEMLOCK, &one_page));
	become(CULPRIT, STAFF);
	attach_gated(name);
}

/* Linux forgets that count with the user's last process. */
static void stay_logged_in(unsigned int unused)
{
	become(CULPRIT, STAFF);
	MUST(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	pause();
}

static const struct phase *phase;

static void run_phase(unsigned int count)
{
	control = open(CONTROL, O_RDWR);
	phase->run(count);
}

/* What kmemleak can find, such as a struct pid, is left to tools/vm/run. */
static void run_and_check(unsigned int count)
{
	long pinned = pinned_pages();
	__u64 start = now_ns();

	reload();
	furnish();
	start_witness();
	MUST(!exit_status(spawn(run_phase, count)));
	stop_witness();

	MUST(EVENTUALLY(!strcmp(read_text("/sys/module/gpurt/refcnt"), "0\n")));
	control = open(CONTROL, O_RDWR);
	check_vgpus_are_unused();
	MUST(pinned_pages() == pinned);
	MUST(!strstr(read_text("/proc/vmallocinfo"), "[gpurt]"));
	MUST(!exit_status(spawn(check_nothing_is_locked, 0)));
	ksft_test_result_pass("%u %s in %.1f s; the witness ran %u slices, none over %llu ms\n",
			      count, phase->name, (double)(now_ns() - start) / SECOND,
			      witness->slices, witness->longest_ns / MSEC);
}

static int usage(void)
{
	fputs("usage: stress [--full] [--seed NUMBER] [--only PHASE]\nphases:", stderr);
	for (phase = phases; phase < phases + ARRAY_LENGTH(phases); phase++)
		fprintf(stderr, " %s", phase->name);
	fputc('\n', stderr);
	return 2;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "full", no_argument, NULL, 'f' },
		{ "seed", required_argument, NULL, 's' },
		{ "only", required_argument, NULL, 'o' },
		{}
	};
	const struct phase *first = phases, *end = phases + ARRAY_LENGTH(phases);
	bool full = false;
	char excess;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 'f') {
			full = true;
		} else if (option == 'o') {
			while (first < end && strcmp(first->name, optarg))
				first++;
			if (first == end)
				return usage();
			end = first + 1;
		} else if (option != 's' || sscanf(optarg, "%u%c", &seed, &excess) != 1) {
			return usage();
		}
	}
	if (optind < argc)
		return usage();

	ksft_print_header();
	ksft_set_plan(end - first);
	ksft_print_msg("seed %u\n", seed);
	spawn(stay_logged_in, 0);
	for (phase = first; phase < end; phase++) {
		choose_stream(phase - phases);
		run_and_check(full ? phase->full : phase->small);
	}
	reload();
	ksft_finished();
}
