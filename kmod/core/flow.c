// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A vGPU on an engine: whether the policy may pick it, and which of its contexts then runs. */
#include "internal.h"

/* A context that wakes may be this many quanta behind its siblings. */
#define SIBLING_CREDIT_QUANTA	2

static u64 quantum_ns(const struct gpurt_flow *flow)
{
	return flow->engine->device->params[GPURT_PARAM_QUANTUM];
}

/* Puts the flow on the list where it now belongs. */
void gpurt_flow_update(struct gpurt_flow *flow, u64 now)
{
	struct gpurt_engine *engine = flow->engine;
	const struct gpurt_policy *policy = engine->device->policy;
	bool wants = !list_empty(&flow->queues), eligible;

	gpurt_cap_charge(flow, 0, now);
	eligible = wants && !flow->throttled;
	if (eligible && flow->eligible)
		return;

	list_del_init(&flow->engine_node);
	if (eligible && policy->wake)
		policy->wake(flow, now);
	if (wants)
		list_add_tail(&flow->engine_node,
			      eligible ? &engine->eligible : &engine->throttled);
	flow->eligible = eligible;
}

void gpurt_flow_set_wanting(struct gpurt_queue *queue, bool wants, u64 now)
{
	struct gpurt_flow *flow = queue->flow;
	u64 credit_ns = SIBLING_CREDIT_QUANTA * quantum_ns(flow);

	if (wants != list_empty(&queue->flow_node))
		return;
	if (wants) {
		if (queue->service_ns + credit_ns < flow->service_ns)
			queue->service_ns = flow->service_ns - credit_ns;
		list_add_tail(&queue->flow_node, &flow->queues);
	} else {
		list_del_init(&queue->flow_node);
	}
	gpurt_flow_update(flow, now);
}

void gpurt_flow_charge(struct gpurt_queue *queue, u64 ns, u64 now)
{
	struct gpurt_flow *flow = queue->flow;
	const struct gpurt_policy *policy = flow->engine->device->policy;

	gpurt_count(queue->ctx, flow->engine->id == GPURT_ENGINE_COPY ?
		    GPURT_COUNTER_COPY_NS : GPURT_COUNTER_COMPUTE_NS, ns);
	queue->service_ns += ns;
	flow->service_ns = queue->service_ns;
	if (policy->charge)
		policy->charge(flow, ns);
	gpurt_cap_charge(flow, ns, now);
	gpurt_flow_update(flow, now);
}

/* Contexts share equally: the owner stays until it is a quantum ahead of a sibling. */
struct gpurt_queue *gpurt_flow_pick(struct gpurt_flow *flow, u64 now, u64 *until)
{
	struct gpurt_queue *queue, *owner = NULL, *rival = NULL;
	u64 limit_ns;

	list_for_each_entry(queue, &flow->queues, flow_node) {
		if (queue == flow->engine->owner)
			owner = queue;
		else if (!rival || queue->service_ns < rival->service_ns)
			rival = queue;
	}
	if (!owner || !rival)
		return owner ?: rival;

	limit_ns = rival->service_ns + quantum_ns(flow);
	if (owner->service_ns >= limit_ns)
		return rival;
	*until = min(*until, now + limit_ns - owner->service_ns);
	return owner;
}

/* Has the policy meet the flow anew. */
void gpurt_flow_restart(struct gpurt_flow *flow, u64 now)
{
	memset(flow->policy_data, 0, sizeof(flow->policy_data));
	flow->eligible = false;
	gpurt_flow_update(flow, now);
}

/* Takes over the vGPU's settings and the device's policy. */
void gpurt_flow_configure(struct gpurt_flow *flow, u64 now)
{
	const u64 *settings = flow->vgpu->settings;
	u64 weight = settings[GPURT_SETTING_SHARE], cap = settings[GPURT_SETTING_CAP];

	if (flow->engine->id == GPURT_ENGINE_COPY &&
	    settings[GPURT_SETTING_COPY_SHARE] != GPURT_NONE)
		weight = settings[GPURT_SETTING_COPY_SHARE];
	gpurt_cap_set(flow, cap < 100 && gpurt_arbitrated(flow->engine) ? cap : 0, now);

	if (weight != flow->weight || settings[GPURT_SETTING_PRIORITY] != flow->priority) {
		flow->weight = weight;
		flow->priority = settings[GPURT_SETTING_PRIORITY];
		gpurt_flow_restart(flow, now);
	}
	gpurt_flow_update(flow, now);
}

void gpurt_flow_init(struct gpurt_flow *flow, struct gpurt_vgpu *vgpu,
		     struct gpurt_engine *engine)
{
	flow->vgpu = vgpu;
	flow->engine = engine;
	INIT_LIST_HEAD(&flow->engine_node);
	INIT_LIST_HEAD(&flow->queues);
}
