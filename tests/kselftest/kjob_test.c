// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Jobs of other modules, with the test as their executor. Give tools/vm/run client/client.c with
 * --client; that file says how jobs are written.
 */
#include <pthread.h>
#include <sys/prctl.h>

#include <uapi/gpurt_executor.h>

#include "case.h"

#define DATA_SIZE	8192
#define MAX_QUEUED	1024

/* Its timeout is longer than a case's, so an error that comes at all has come promptly. */
#define JOB		"1 jobs work 32 1000000"

struct executor {
	int fd;
	unsigned char *window;
};

static int open_client(void)
{
	if (access("/dev/gpurt_client", F_OK))
		MUST(!load_module("/run/client.ko"));
	return open("/dev/gpurt_client", O_RDWR);
}

static int try_queue(int client, const char *jobs)
{
	return ERRNO_OF(write(client, jobs, strlen(jobs)));
}

static int queue(const char *jobs)
{
	int client = open_client();

	MUST(!try_queue(client, jobs));
	return client;
}

static int refusal(const char *jobs)
{
	int client = open_client(), err = try_queue(client, jobs);

	close(client);
	return err;
}

/* What the last call of outcome() read. */
static unsigned char data[DATA_SIZE];

static int outcome(int client)
{
	return ERRNO_OF(pread(client, data, sizeof(data), 0));
}

static bool is_original(const unsigned char *bytes, size_t from, size_t size)
{
	size_t i = 0;

	while (i < size && bytes[i] == (from + i) % 251)
		i++;
	return i == size;
}

static bool is_all(const unsigned char *bytes, unsigned char value, size_t size)
{
	return bytes[0] == value && !memcmp(bytes, bytes + 1, size - 1);
}

static int start(int fd)
{
	struct gpurt_executor_start arg = {};

	return refused(fd, GPURT_IOC_EXECUTOR_START, &arg);
}

static void *map(int fd, size_t size, int flags, off_t offset)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, offset);
}

static int map_error(int fd, size_t size, int flags, off_t offset)
{
	return map(fd, size, flags, offset) == MAP_FAILED ? errno : 0;
}

static struct executor serve(const char *vgpu)
{
	struct executor executor = { open_vgpu(vgpu) };

	MUST(!start(executor.fd));
	executor.window = map(executor.fd, GPURT_WINDOW_SIZE, MAP_SHARED, 0);
	MUST(executor.window != MAP_FAILED);
	return executor;
}

static struct executor serve_new_vgpu(void)
{
	create_vgpu("jobs", DEFAULTS);
	return serve("jobs");
}

static int try_take(int fd)
{
	struct gpurt_executor_take arg = {};

	return refused(fd, GPURT_IOC_EXECUTOR_TAKE, &arg);
}

static struct gpurt_executor_take take(int fd)
{
	struct gpurt_executor_take arg = {};

	MUST(!call(fd, GPURT_IOC_EXECUTOR_TAKE, &arg));
	return arg;
}

static int finish(int fd, __u64 id, __u32 error)
{
	struct gpurt_executor_finish arg = { id, error };

	return call(fd, GPURT_IOC_EXECUTOR_FINISH, &arg);
}

CASE(job_reaches_the_executor_and_comes_back)
{
	struct executor executor = serve_new_vgpu();
	unsigned char *window = executor.window;
	struct gpurt_executor_take job;
	const struct gpurt_executor_arg expected[GPURT_KERNEL_ARGS] = {
		{ 0, 300, GPURT_ARG_IN | GPURT_ARG_OUT }, { 1ULL << 40, 8 },
		{ 512, 10, GPURT_ARG_OUT }, { 768, 5, GPURT_ARG_IN },
	};
	int client;

	memset(window, 0xee, 1024);
	client = queue(JOB " 3:300:4000 0:8:1099511627776 2:10:20 1:5:100");
	job = take(executor.fd);
	EXPECT_STREQ("work", job.kernel);
	EXPECT_EQ(32, job.block[0]);
	EXPECT_EQ(4, job.nr_args);
	EXPECT_EQ(0, memcmp(expected, job.args, sizeof(expected)));
	EXPECT_TRUE(is_original(window, 4000, 300) && is_original(window + 768, 100, 5));
	EXPECT_TRUE(is_all(window + 300, 0, 468) && is_all(window + 773, 0, 251));

	memset(window, 0xff, 1024);
	ASSERT_EQ(0, finish(executor.fd, job.id, 0));
	EXPECT_TRUE(is_all(window, 0, GPURT_WINDOW_SIZE));
	memset(window, 0xee, 1024);

	/* Only the outputs have changed, and only until the job was finished. */
	ASSERT_EQ(0, outcome(client));
	EXPECT_TRUE(is_all(data + 20, 0xff, 10) && is_all(data + 4000, 0xff, 300));
	EXPECT_TRUE(is_original(data, 0, 20) && is_original(data + 30, 30, 3970));
	EXPECT_TRUE(is_original(data + 4300, 4300, DATA_SIZE - 4300));
}

CASE(executors_error_leaves_the_outputs_alone)
{
	struct executor executor = serve_new_vgpu();
	int client = queue(JOB " 3:100:0");
	__u64 id = take(executor.fd).id;

	memset(executor.window, 0xff, 100);
	EXPECT_EQ(EINVAL, finish(executor.fd, id, EINPROGRESS));
	EXPECT_EQ(EINVAL, finish(executor.fd, id, -ENOENT));
	ASSERT_EQ(0, finish(executor.fd, id, ENOENT));
	EXPECT_TRUE(is_all(executor.window, 0, 100));
	EXPECT_EQ(ENOENT, outcome(client));
	ASSERT_EQ(0, outcome(client));
	EXPECT_TRUE(is_original(data, 0, DATA_SIZE));
}

CASE(no_executor)
{
	EXPECT_EQ(ENXIO, refusal(JOB));
	create_vgpu("jobs", DEFAULTS);
	serve("default.0");
	EXPECT_EQ(ENXIO, refusal(JOB));
}

CASE(bad_jobs_and_limits)
{
	struct executor executor = serve_new_vgpu();
	char text[512] = JOB;
	int i;

	EXPECT_EQ(EINVAL, refusal("1 jobs work 0 1000"));
	EXPECT_EQ(EINVAL, refusal("1 jobs work 32 0"));
	EXPECT_EQ(EINVAL, refusal(JOB " 0:3:0"));
	EXPECT_EQ(EINVAL, refusal(JOB " 0:16:0"));
	EXPECT_EQ(EINVAL, refusal(JOB " 1:0:0"));
	EXPECT_EQ(EINVAL, refusal(JOB " 2:4097:4194304"));
	EXPECT_EQ(EINVAL, refusal(JOB " 1:2:4294967295"));
	EXPECT_EQ(E2BIG, refusal(JOB " 1:4294967295:0"));
	EXPECT_EQ(E2BIG, refusal(JOB " 1:4194049:0 1:1:0"));
	for (i = 0; i <= GPURT_KERNEL_ARGS; i++)
		strcat(text, " 0:4:0");
	EXPECT_EQ(E2BIG, refusal(text));
	snprintf(text, sizeof(text), "1 jobs %0*d 32 1000", GPURT_KERNEL_NAME_SIZE, 0);
	EXPECT_EQ(E2BIG, refusal(text));

	queue(JOB " 1:4194304:0");
	snprintf(text, sizeof(text), "%d jobs later 32 1000000", MAX_QUEUED - 1);
	queue(text);
	EXPECT_EQ(ENOSPC, refusal(JOB));
	ASSERT_EQ(0, finish(executor.fd, take(executor.fd).id, 0));
	EXPECT_EQ(0, refusal(JOB));
	EXPECT_STREQ("later", take(executor.fd).kernel);
}

CASE(bad_commands)
{
	struct gpurt_executor_finish bad_finish = { .id = 1, .flags = 1 };
	struct gpurt_executor_start bad_start = { .pad = 1 };
	struct gpurt_executor_take bad_take = { .flags = 1 };
	struct executor executor = serve_new_vgpu();
	int other = open_vgpu("default.0");
	struct gpurt_attach as_context = {};
	__u64 id;

	EXPECT_EQ(ENOTTY, start(control));
	EXPECT_EQ(EINVAL, refused(other, GPURT_IOC_EXECUTOR_START, &bad_start));
	EXPECT_EQ(EBUSY, start(open_vgpu("jobs")));
	EXPECT_EQ(EISCONN, start(executor.fd));
	EXPECT_EQ(EISCONN, start(attach("default.0")));
	EXPECT_EQ(EISCONN, refused(executor.fd, GPURT_IOC_ATTACH, &as_context));
	EXPECT_EQ(ENOTCONN, submit(executor.fd, 1, 0));

	EXPECT_EQ(ENOTCONN, try_take(other));
	EXPECT_EQ(ENOTCONN, finish(other, 1, 0));
	EXPECT_EQ(ENOTCONN, map_error(other, 4096, MAP_SHARED, 0));
	EXPECT_EQ(EINVAL, map_error(executor.fd, 4096, MAP_PRIVATE, 0));
	EXPECT_EQ(EINVAL, map_error(executor.fd, GPURT_WINDOW_SIZE + 1, MAP_SHARED, 0));
	EXPECT_EQ(EINVAL, map_error(executor.fd, 4096, MAP_SHARED, GPURT_WINDOW_SIZE));

	ASSERT_EQ(0, fcntl(executor.fd, F_SETFL, O_NONBLOCK));
	EXPECT_EQ(EAGAIN, try_take(executor.fd));
	EXPECT_EQ(ESRCH, finish(executor.fd, 0, 0));
	queue(JOB);
	EXPECT_EQ(EINVAL, refused(executor.fd, GPURT_IOC_EXECUTOR_TAKE, &bad_take));
	id = take(executor.fd).id;
	EXPECT_EQ(EBUSY, try_take(executor.fd));
	EXPECT_EQ(EINVAL, refused(executor.fd, GPURT_IOC_EXECUTOR_FINISH, &bad_finish));
	EXPECT_EQ(ESRCH, finish(executor.fd, id + 1, 0));
	EXPECT_EQ(0, finish(executor.fd, id, 0));
	EXPECT_EQ(ESRCH, finish(executor.fd, id, 0));
}

CASE(executor_needs_privilege)
{
	create_vgpu("jobs", SETTING(USER, ALICE));
	become(ALICE, STAFF);
	EXPECT_EQ(EPERM, start(open_vgpu("jobs")));
}

CASE(forked_child_gets_neither_jobs_nor_window)
{
	struct executor executor = serve_new_vgpu();
	pid_t child;

	queue(JOB);
	child = fork();
	if (!child) {
		MUST(ERRNO_OF(msync(executor.window, 4096, MS_ASYNC)) == ENOMEM);
		MUST(map_error(executor.fd, 4096, MAP_SHARED, 0) == EPERM);
		MUST(try_take(executor.fd) == EPERM && finish(executor.fd, 1, 0) == EPERM);
		_exit(0);
	}
	EXPECT_EQ(0, exit_status(child));
	EXPECT_EQ(0, try_take(executor.fd));
}

CASE(killed_executor_fails_its_jobs_though_its_child_lives)
{
	int taken = open_client(), waiting = open_client(), lifeline[2];
	pid_t executor;
	char byte;

	create_vgpu("jobs", DEFAULTS);
	ASSERT_EQ(0, pipe(lifeline));
	ASSERT_EQ(0, prctl(PR_SET_CHILD_SUBREAPER, 1));
	executor = fork();
	if (!executor) {
		int fd = serve("jobs").fd;

		MUST(!try_queue(taken, JOB " 3:100:0") && !try_queue(waiting, JOB));
		take(fd);
		close(lifeline[1]);
		if (!fork())
			_exit(read(lifeline[0], &byte, 1));
		raise(SIGKILL);
	}
	ASSERT_EQ(128 + SIGKILL, exit_status(executor));
	EXPECT_EQ(EPIPE, outcome(taken));
	EXPECT_EQ(EPIPE, outcome(waiting));
	EXPECT_EQ(ENXIO, refusal(JOB));
	EXPECT_EQ(0, start(open_vgpu("jobs")));

	/* The child holds the control node, which would keep the vGPU into the next case. */
	close(lifeline[1]);
	EXPECT_LT(0, wait(NULL));
}

CASE(closing_the_file_fails_the_jobs)
{
	struct executor executor = serve_new_vgpu();
	int client = queue(JOB);

	munmap(executor.window, GPURT_WINDOW_SIZE);
	close(executor.fd);
	EXPECT_EQ(EPIPE, outcome(client));
}

CASE(jobs_time_out_whether_taken_or_not)
{
	struct executor executor = serve_new_vgpu();
	int taken = queue("1 jobs work 32 1000 3:100:0");
	__u64 id = take(executor.fd).id;
	int waiting = queue("1 jobs work 32 10"), patient = queue("1 jobs patient 32 1000000");

	EXPECT_EQ(ETIMEDOUT, outcome(waiting));
	EXPECT_EQ(ETIMEDOUT, outcome(taken));
	/* Its kernel may have yet to run. */
	EXPECT_TRUE(is_original(executor.window, 0, 100));

	/* Late results reach nobody, and the executor goes on. */
	memset(executor.window, 0xff, 100);
	EXPECT_EQ(0, finish(executor.fd, id, 0));
	EXPECT_TRUE(is_all(executor.window, 0, 100));
	ASSERT_EQ(0, outcome(taken));
	EXPECT_TRUE(is_original(data, 0, DATA_SIZE));
	EXPECT_EQ(0, finish(executor.fd, take(executor.fd).id, 0));
	EXPECT_EQ(0, outcome(patient));
}

CASE(job_that_waited_long_has_its_whole_time_to_run)
{
	struct executor executor = serve_new_vgpu();
	__u64 start = now_ns();
	int client = queue("1 jobs work 32 1500");

	usleep(300000);
	take(executor.fd);
	EXPECT_EQ(ETIMEDOUT, outcome(client));
	EXPECT_LE(1780 * MSEC, now_ns() - start);
}

CASE(timeouts_race_with_the_executor)
{
	struct executor executor = serve_new_vgpu();
	struct gpurt_executor_take job = {};
	int round, client, err;

	ASSERT_EQ(0, fcntl(executor.fd, F_SETFL, O_NONBLOCK));
	for (round = 0; round < 10; round++) {
		client = queue("100 jobs work 32 4 3:8192:0");
		while (!(err = call(executor.fd, GPURT_IOC_EXECUTOR_TAKE, &job)))
			ASSERT_EQ(0, finish(executor.fd, job.id, 0));
		EXPECT_EQ(EAGAIN, err);
		err = outcome(client);
		EXPECT_TRUE(!err || err == ETIMEDOUT);
		close(client);
	}
}

static void *take_in_thread(void *fd)
{
	struct gpurt_executor_take arg = {};

	return (void *)(long)call(*(int *)fd, GPURT_IOC_EXECUTOR_TAKE, &arg);
}

CASE(removing_the_vgpu_fails_the_jobs_and_wakes_the_executor)
{
	struct executor executor = serve_new_vgpu(), idle;
	int client = queue(JOB " 3:100:1"), unused = open_vgpu("jobs");
	__u64 id = take(executor.fd).id;
	pthread_t thread;
	void *err;

	ASSERT_EQ(0, remove_vgpu("jobs"));
	EXPECT_EQ(ENODEV, outcome(client));
	EXPECT_TRUE(is_all(executor.window, 0, 100));
	EXPECT_EQ(ENODEV, finish(executor.fd, id, 0));
	EXPECT_EQ(ENODEV, start(unused));
	EXPECT_EQ(ENXIO, refusal(JOB));

	idle = serve_new_vgpu();
	ASSERT_EQ(0, pthread_create(&thread, NULL, take_in_thread, &idle.fd));
	usleep(20000);
	ASSERT_EQ(0, remove_vgpu("jobs"));
	pthread_join(thread, &err);
	EXPECT_EQ(ENODEV, (long)err);
}

/* It is the last case, and leaves the client unloaded. */
CASE(unloading_afterwards)
{
	struct executor executor = serve_new_vgpu();

	close(queue("10 jobs work 32 200 3:100:0"));
	ASSERT_TRUE(EVENTUALLY(!unload_module("client")));

	/* The mapping holds the file, and the file the module. */
	close(control);
	close(executor.fd);
	EXPECT_EQ(EWOULDBLOCK, unload_module("gpurt"));
	munmap(executor.window, GPURT_WINDOW_SIZE);
	ASSERT_EQ(0, unload_module("gpurt"));
	ASSERT_EQ(0, load_module(MODULE));
}

TEST_HARNESS_MAIN
