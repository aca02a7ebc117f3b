// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Kills tenants at random moments. Each victim goes round all that a tenant does, and counts its
 * steps, so that the kills fall evenly over them however slow the machine is.
 */
#include <pthread.h>
#include <signal.h>

#include "stress.h"

#define KILLERS		4
#define MAX_STEPS	16

static struct tally {
	unsigned int claimed;
	unsigned int attached;
	unsigned int steps[KILLERS];
} *tally;

static unsigned int total;
static const char *vgpu;
/* The killer holds this file too, as a victim's child would. */
static int shared_fd;

#define STEP(killer, action) ({ COUNT(tally->steps[killer]); action; })

static void *sleep_in_submit(void *fd)
{
	__u32 position;

	for (position = LONG_US; ; position += LONG_US) {
		MUST(!submit((long)fd, position, 0));
		usleep(1000);
		MUST(!complete((long)fd, position));
	}
	return NULL;
}

static void administer(unsigned int killer)
{
	struct gpurt_trace_start start = {};
	const char *name;

	control = STEP(killer, open(CONTROL, O_RDWR));
	name = STEP(killer, culprits_vgpu("own", getpid()));
	STEP(killer, attach_gated(name));
	MUST(!STEP(killer, call(control, GPURT_IOC_TRACE_START, &start)));
}

static void live(unsigned int killer)
{
	struct gpurt_attach arg = {};
	pthread_t thread;

	if (!below(4))
		administer(killer);
	become(CULPRIT, STAFF);
	MUST(!STEP(killer, call(shared_fd, GPURT_IOC_ATTACH, &arg)));
	MUST(!STEP(killer, pthread_create(&thread, NULL, sleep_in_submit,
					  (void *)(long)shared_fd)));
	for (;;) {
		struct worker worker = { STEP(killer, attach_gated(vgpu)) };
		struct gpurt_memory memory = { .bytes = 1 + below(1 << 20) };

		MUST(!STEP(killer, call(worker.tenant.fd, GPURT_IOC_MEMORY, &memory)));
		MUST(!STEP(killer, mark_job(worker.tenant.fd, now_ns(), 0, 0)));
		STEP(killer, work(&worker));
		STEP(killer, close(worker.tenant.fd));
		munmap(worker.tenant.page, GPURT_CONTROL_SIZE);
	}
}

static void kill_one(unsigned int killer)
{
	unsigned int steps = below(MAX_STEPS);
	struct gpurt_memory ask = {};
	pid_t victim;

	STORE(tally->steps[killer], 0);
	shared_fd = open_vgpu(vgpu);
	victim = spawn(live, killer);
	MUST(EVENTUALLY(LOAD(tally->steps[killer]) >= steps));
	usleep(below(1000));
	if (!call(shared_fd, GPURT_IOC_MEMORY, &ask))
		COUNT(tally->attached);
	kill(victim, SIGKILL);

	MUST(exit_status(victim) == 128 + SIGKILL);
	MUST(!get_vgpu(vgpu).nr_contexts && !counter(vgpu, GPURT_COUNTER_MEMORY));
	MUST(call(shared_fd, GPURT_IOC_MEMORY, &ask) == ENOTCONN);
	close(shared_fd);
}

static void keep_killing(unsigned int killer)
{
	vgpu = culprits_vgpu("victims", killer);
	while (COUNT(tally->claimed) < total)
		kill_one(killer);
}

void kill_tenants(unsigned int kills)
{
	pid_t killers[KILLERS];
	unsigned int i;

	tally = shared_memory(sizeof(*tally));
	total = kills;
	for (i = 0; i < KILLERS; i++)
		killers[i] = spawn(keep_killing, i);
	for (i = 0; i < KILLERS; i++)
		MUST(!exit_status(killers[i]));
	printf("# %u victims were attached when they were killed\n", tally->attached);
	MUST(tally->attached);
}
