/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The core's constants on which the bounds of `gpurt analyze` rest. C++ includes this too. */
#ifndef GPURT_CORE_TIMING_H
#define GPURT_CORE_TIMING_H

/* Where no higher priority can come, slices need only be short beside a quantum. */
#define GPURT_SLICES_PER_QUANTUM	8

/*
 * A holder that shares its engine approaches a limit ever more slowly. Timers must not follow,
 * so they come up to this much late.
 */
#define GPURT_SHORTEST_TIMER_NS		10000ULL

/* A slice is overdue after twice its prediction and this, which covers scheduling noise. */
#define GPURT_OVERDUE_SLACK_NS		5000000ULL

/* Lingering is worth up to half of the slice that would take over, within this many lingers. */
#define GPURT_MAX_LINGER_FACTOR		8

/* Kept free before a release, of which the arbiter hears some tens of microseconds late. */
#define GPURT_GUARD_NS			40000ULL
/* A new owner's slice must also find room for most of a change of context. */
#define GPURT_HANDOVER_NS		100000ULL

/* An arrival is on time within this part of the period. */
#define GPURT_TOLERANCE_DIVISOR		8
/* However long the period, the engine is kept free for no longer on either side of a release. */
#define GPURT_MAX_MARGIN_NS		10000000ULL

#endif
