// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The well-behaved tenant. */
#include <signal.h>
#include <sys/prctl.h>

#include "stress.h"

#define SLICE_US	200

/* Each other vGPU can keep it waiting for a second, and a busy host stops the whole guest. */
#define STALL_NS	(30 * SECOND)

struct witness *witness;
static pid_t witness_pid;

bool work(struct worker *worker)
{
	struct tenant tenant = worker->tenant;
	__u32 end = worker->done + SLICE_US;

	if (tenant.page) {
		if (!worker->announced)
			arrive(tenant, COMPUTE, worker->done, end);
		worker->announced = !passes(tenant, COMPUTE, end);
		if (worker->announced)
			return false;
		mark(tenant, COMPUTE, end, end);
	} else {
		int err = submit(tenant.fd, end, 1);

		if (err == ETIMEDOUT)
			return false;
		MUST(!err && !complete(tenant.fd, end));
	}
	worker->done = end;
	return true;
}

void furnish(void)
{
	struct gpurt_vgpu_create create = { "witness", .settings = SETTING(USER, ALICE) };

	set_up();
	add_second_device();
	MUST(!call(control, GPURT_IOC_VGPU_CREATE, &create));
	close(control);
}

/* It keeps its page, and so its position, from one load of the module to the next. */
static bool try_attach(struct tenant *tenant, int memfd)
{
	struct gpurt_attach arg = { GPURT_ATTACH_GATE, memfd };

	tenant->fd = open_vgpu("witness");
	if (tenant->fd < 0) {
		MUST(LOAD(witness->roaming));
		return false;
	}
	MUST(!call(tenant->fd, GPURT_IOC_ATTACH, &arg));
	COUNT(witness->attaches);
	return true;
}

static void behave(unsigned int unused)
{
	int memfd = make_memfd(GPURT_CONTROL_SIZE, F_SEAL_SHRINK);
	struct worker worker = { { -1, map_page(memfd) } };
	struct tenant *tenant = &worker.tenant;

	become(ALICE, ALICE);
	MUST(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	while (!LOAD(witness->stop)) {
		__u64 start = now_ns(), taken;
		bool ran;

		do {
			usleep(5000);
			ran = (tenant->fd >= 0 || try_attach(tenant, memfd)) && work(&worker);
			taken = now_ns() - start;
			MUST(taken < STALL_NS);
		} while (!ran);

		if (taken > witness->longest_ns)
			witness->longest_ns = taken;
		COUNT(witness->slices);
		if (LOAD(witness->roaming)) {
			close(tenant->fd);
			tenant->fd = -1;
		}
	}
}

void start_witness(void)
{
	witness = shared_memory(sizeof(*witness));
	witness_pid = spawn(behave, 0);
	await_witness();
}

void await_witness(void)
{
	unsigned int slices = LOAD(witness->slices);
	__u64 start = now_ns();

	while (LOAD(witness->slices) == slices) {
		MUST(now_ns() - start < STALL_NS);
		usleep(5000);
	}
}

void stop_witness(void)
{
	await_witness();
	STORE(witness->stop, true);
	MUST(!exit_status(witness_pid));
}
