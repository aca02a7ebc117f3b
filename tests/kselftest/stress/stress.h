/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The stress test of gpurt.ko, for a guest.
 *
 * Each phase gets a freshly loaded module with two devices, and misbehaves in its own way.
 * Meanwhile the witness, a well-behaved tenant of device 0 with the default settings, must never
 * stall. Afterwards nothing of the phase may be left. The seed fixes what each process and thread
 * chooses to do, but not how they interleave.
 */
#ifndef GPURT_KSELFTEST_STRESS_H
#define GPURT_KSELFTEST_STRESS_H

#include <stdio.h>
#include <stdlib.h>

#include "../common.h"

#define ARRAY_LENGTH(array)	(sizeof(array) / sizeof((array)[0]))
#define PICK(array)		((array)[below(ARRAY_LENGTH(array))])
#define COUNT(counter)		__atomic_fetch_add(&(counter), 1, __ATOMIC_SEQ_CST)

/* The user who misbehaves. The witness is ALICE. */
#define CULPRIT		BOB

/* main.c. Each thread has a random sequence of its own, which @stream selects. */
void choose_stream(unsigned int stream);
__u64 random_bits(void);
unsigned int below(unsigned int limit);
/* Zeroed, and shared with children. */
void *shared_memory(size_t size);
/* Runs @body(@index) in a process that exits with zero when that returns. */
pid_t spawn(void (*body)(unsigned int index), unsigned int index);
/* A transient vGPU on device 0 that the culprit may use, named @prefix and @index. */
const char *culprits_vgpu(const char *prefix, unsigned int index);

/* witness.c. A context that runs one slice after another, through its page if it has one. */
struct worker {
	struct tenant tenant;
	__u32 done;
	bool announced;
};

/* Never sleeps, and returns whether a slice has run. */
bool work(struct worker *worker);

/**
 * struct witness - what the witness shares with the phases
 * @slices: how many it has run
 * @attaches: how often it has attached
 * @longest_ns: the longest that one slice has taken
 * @roaming: asks it to detach after each slice, so that the module can be unloaded
 * @stop: asks it to exit
 */
struct witness {
	unsigned int slices;
	unsigned int attaches;
	__u64 longest_ns;
	bool roaming;
	bool stop;
};

extern struct witness *witness;

/* Gives a module that has just been loaded its devices, and the witness's vGPU. */
void furnish(void);
void start_witness(void);
/* Returns once it has run another slice. */
void await_witness(void);
void stop_witness(void);

/* tenants.c. Writes something that no client would. */
void deface(struct gpurt_control *page);

/* The phases. */
void kill_tenants(unsigned int kills);
void crowd_device(unsigned int contexts);
void scribble(unsigned int kicks);
void reload_module(unsigned int cycles);
void random_ioctls(unsigned int calls);

#endif
