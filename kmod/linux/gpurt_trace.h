/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* One tracepoint for each value of enum gpurt_event but GPURT_EVENT_ORDER. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM gpurt

#if !defined(GPURT_LINUX_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define GPURT_LINUX_TRACE_H

#include <linux/tracepoint.h>

#include "core/core.h"

TRACE_DEFINE_ENUM(GPURT_ENGINE_COMPUTE);
TRACE_DEFINE_ENUM(GPURT_ENGINE_COPY);

DECLARE_EVENT_CLASS(gpurt_context_event,
	TP_PROTO(const struct gpurt_context *ctx, enum gpurt_engine_id engine),
	TP_ARGS(ctx, engine),

	TP_STRUCT__entry(
		__field(u64, context)
		__field(u32, device)
		__field(u32, engine)
		__field(u32, tgid)
		__array(char, vgpu, GPURT_NAME_SIZE)
	),

	TP_fast_assign(
		__entry->context = ctx->id;
		__entry->device = ctx->vgpu->device->index;
		__entry->engine = engine;
		__entry->tgid = ctx->pid;
		memcpy(__entry->vgpu, ctx->vgpu->name, GPURT_NAME_SIZE);
	),

	TP_printk("device=%u engine=%s vgpu=%s context=%llu tgid=%u", __entry->device,
		  __print_symbolic(__entry->engine, { GPURT_ENGINE_COMPUTE, "compute" },
				   { GPURT_ENGINE_COPY, "copy" }),
		  __entry->vgpu, __entry->context, __entry->tgid)
);

#define DEFINE_GPURT_EVENT(name)							\
	DEFINE_EVENT(gpurt_context_event, name,						\
		     TP_PROTO(const struct gpurt_context *ctx, enum gpurt_engine_id engine),	\
		     TP_ARGS(ctx, engine))

DEFINE_GPURT_EVENT(gpurt_arrive);
DEFINE_GPURT_EVENT(gpurt_grant);
DEFINE_GPURT_EVENT(gpurt_preempt);
DEFINE_GPURT_EVENT(gpurt_done);
DEFINE_GPURT_EVENT(gpurt_overdue);
DEFINE_GPURT_EVENT(gpurt_pass);
DEFINE_GPURT_EVENT(gpurt_release);
DEFINE_GPURT_EVENT(gpurt_end);
DEFINE_GPURT_EVENT(gpurt_miss);
DEFINE_GPURT_EVENT(gpurt_hung);
DEFINE_GPURT_EVENT(gpurt_stop);
DEFINE_GPURT_EVENT(gpurt_late);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE gpurt_trace
#include <trace/define_trace.h>
