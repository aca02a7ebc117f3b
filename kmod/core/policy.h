/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A policy picks the flow that gets an engine. Gates, caps and accounting are the core's. */
#ifndef GPURT_CORE_POLICY_H
#define GPURT_CORE_POLICY_H

#include "core.h"

/**
 * struct gpurt_policy - a policy; its functions run under the device's lock
 */
struct gpurt_policy {
	/** @name: what users call it */
	const char *name;

	/**
	 * @pick: Returns one of &gpurt_engine.eligible, which is not empty. @running is
	 * the owner's flow if that is eligible, else NULL. The core asks again at every
	 * event, and at @until at the latest, which the policy may lower.
	 *
	 * Without @pick nothing is arbitrated: all gates are open, and caps are ignored.
	 */
	struct gpurt_flow *(*pick)(struct gpurt_engine *engine, struct gpurt_flow *running,
				   u64 now, u64 *until);

	/** @preempts: Optional. Whether @flow starts without waiting for @holder to finish. */
	bool (*preempts)(const struct gpurt_flow *flow, const struct gpurt_flow *holder);

	/** @wake: Optional. @flow becomes eligible. */
	void (*wake)(struct gpurt_flow *flow, u64 now);

	/** @charge: Optional. @flow has held its engine for @ns. */
	void (*charge)(struct gpurt_flow *flow, u64 ns);
};

#endif
