// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Goes wrong as it is told to, to show that tools/vm/run notices. For guests only. */
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

static bool warn, overflow, hold;
module_param(warn, bool, 0);
module_param(overflow, bool, 0);
module_param(hold, bool, 0);

/* Only the debugging kernel notices these. */
static bool invert, atomic, relink, armed, stale, leak;
module_param(invert, bool, 0);
module_param(atomic, bool, 0);
module_param(relink, bool, 0);
module_param(armed, bool, 0);
module_param(stale, bool, 0);
module_param(leak, bool, 0);

#define BLOCK_BYTES	256

static DEFINE_MUTEX(first);
static DEFINE_MUTEX(second);

/* One that the compiler knows nothing about. */
static void *new_block(void)
{
	void *block = kzalloc(BLOCK_BYTES, GFP_KERNEL | __GFP_NOFAIL);

	OPTIMIZER_HIDE_VAR(block);
	return block;
}

static void write_past_the_end(void)
{
	char *block = new_block();

	WRITE_ONCE(block[BLOCK_BYTES], 0);
	kfree(block);
}

static void write_after_freeing(void)
{
	char *block = new_block();

	kfree(block);
	WRITE_ONCE(*block, 0);
}

static void lock_both(struct mutex *outer, struct mutex *inner)
{
	mutex_lock(outer);
	mutex_lock(inner);
	mutex_unlock(inner);
	mutex_unlock(outer);
}

static void sleep_while_atomic(void)
{
	preempt_disable();
	kfree(new_block());
	preempt_enable();
}

static void link_twice(void)
{
	struct list_head *node = new_block();
	LIST_HEAD(list);

	list_add(node, &list);
	list_add(node, &list);
}

static void free_armed_work(void)
{
	struct delayed_work *work = new_block();

	INIT_DELAYED_WORK(work, NULL);
	schedule_delayed_work(work, 3600 * HZ);
	kfree(work);
}

static int __init faulty_init(void)
{
	int i;

	WARN(warn, "as requested\n");
	if (overflow)
		write_past_the_end();
	if (stale)
		write_after_freeing();
	if (invert) {
		lock_both(&first, &second);
		lock_both(&second, &first);
	}
	if (atomic)
		sleep_while_atomic();
	if (relink)
		link_twice();
	if (armed)
		free_armed_work();
	/* A pointer to the last may linger on the stack. */
	for (i = 0; leak && i < 4; i++)
		new_block();
	return hold ? PTR_ERR_OR_ZERO(filp_open("/dev/gpurt/control", O_RDWR, 0)) : 0;
}
module_init(faulty_init);

MODULE_DESCRIPTION("Faults on request");
MODULE_LICENSE("Dual MIT/GPL");
