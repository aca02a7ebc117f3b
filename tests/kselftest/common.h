/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * What the tests of gpurt.ko share. Each case runs in a process of its own and makes transient
 * vGPUs, so it leaves nothing behind. A helper that cannot do its job ends the case as failed.
 */
#ifndef GPURT_KSELFTEST_COMMON_H
#define GPURT_KSELFTEST_COMMON_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <uapi/gpurt.h>
#include <uapi/gpurt_shm.h>
#include <uapi/gpurt_swap.h>

#define CONTROL		"/dev/gpurt/control"
#define SYSFS		"/sys/class/gpurt/"
#define DEVICE		SYSFS "device:0/"
/* Where tools/vm/run leaves it. */
#define MODULE		"/run/gpurt.ko"
#define ALICE		1001
#define BOB		1002
#define STAFF		2001
#define MSEC		1000000ULL
#define SECOND		(1000 * MSEC)

/* The longest prediction that the arbiter believes; such a slice is overdue after a second. */
#define LONG_US		500000

struct gpurt_values one_value(unsigned int index, __u64 number);
#define SETTING(name, number)	one_value(GPURT_SETTING_##name, number)
#define DEFAULTS		((struct gpurt_values){})

/* Opened before each case, with device 0 registered and at its defaults. */
extern int control;

void check_step(bool ok, const char *what, const char *file, int line);
#define MUST(condition) check_step(condition, #condition, __FILE__, __LINE__)

/* These return zero or an errno. */
#define ERRNO_OF(expression) ((expression) < 0 ? errno : 0)
int call(int fd, unsigned int cmd, void *arg);
int set_vgpu(const char *name, struct gpurt_values settings);
int set_policy(const char *policy, struct gpurt_values params);
int mark_job(int fd, __u64 release_ns, __u64 deadline_ns, __u64 end_ns);
int remove_vgpu(const char *name);
int load_module(const char *path);
int unload_module(const char *name);
int open_as(uid_t uid, gid_t gid, const char *name);
/* Opens, attaches and closes. */
int try_join(const char *name);
int complete(int fd, __u32 position);
/* On lane 0 of the compute engine; a timeout of zero is none. */
int submit(int fd, __u32 position, __u64 timeout_ns);

/* Covers all that the arbiter reports, apart from what moves with time. */
__u64 fingerprint(void);
/* Like call(), and checks that neither the argument nor anything in the arbiter changed. */
int refused(int fd, unsigned int cmd, void *arg);

void set_up(void);
void add_second_device(void);
/* Closes the control node, and loads the module afresh. */
void reload(void);
void create_vgpu(const char *name, struct gpurt_values settings);
struct gpurt_device_get first_device(void);
struct gpurt_vgpu_get get_vgpu(const char *name);
struct gpurt_context_get first_context(const char *vgpu);
__u64 counter(const char *vgpu, enum gpurt_counter which);
/* Returns the vGPU's name, or the error's. */
const char *resolve(__u32 device, const char *wanted);
bool node_exists(const char *name);
int open_vgpu(const char *name);
int attach(const char *name);
int make_memfd(off_t size, int seals);
struct gpurt_control *map_page(int memfd);

/* A context with a control page, of which the test plays both client and device. */
struct tenant {
	int fd;
	struct gpurt_control *page;
};

#define COMPUTE	GPURT_ENGINE_COMPUTE
#define COPY	GPURT_ENGINE_COPY

#define LOAD(word)		__atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define STORE(word, value)	__atomic_store_n(&(word), value, __ATOMIC_SEQ_CST)

struct tenant attach_gated(const char *name);
/* These work on lane 0. */
void mark(struct tenant tenant, int engine, __u32 done, __u32 ready);
void arrive(struct tenant tenant, int engine, __u32 start, __u32 end);
bool passes(struct tenant tenant, int engine, __u32 end);

/* Attaches to a new vGPU, which then uses its cap so far ahead that nothing is granted. */
int attach_throttled(const char *name);
#define THROTTLED_AT	LONG_US

/* In the whole system. */
long pinned_pages(void);
__u64 now_ns(void);
/* Makes it if need be. */
void enter_cgroup(const char *path);
void become(uid_t uid, gid_t gid);
int exit_status(pid_t pid);
/* Returns what the kernel has logged since the last call. */
const char *new_log(void);
/* Returns a file's text in a buffer that the next call reuses. */
const char *read_text(const char *path);
int write_text(const char *path, const char *text);

/* Polls for long enough on a slow machine. */
bool keep_waiting(unsigned int *polls);
#define EVENTUALLY(condition) ({			\
	unsigned int polls = 0;				\
	bool met;					\
							\
	do {						\
		met = (condition);			\
	} while (!met && keep_waiting(&polls));		\
	met;						\
})

#endif
