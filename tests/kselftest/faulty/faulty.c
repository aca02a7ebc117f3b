// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Goes wrong as it is told to, to show that tools/vm/run notices. For guests only. */
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/slab.h>

static bool warn, overflow, hold;
module_param(warn, bool, 0);
module_param(overflow, bool, 0);
module_param(hold, bool, 0);

static int __init faulty_init(void)
{
	char *block;

	WARN(warn, "as requested\n");
	if (overflow) {
		block = kmalloc(64, GFP_KERNEL);
		if (!block)
			return -ENOMEM;
		OPTIMIZER_HIDE_VAR(block);
		WRITE_ONCE(block[64], 0);
		kfree(block);
	}
	return hold ? PTR_ERR_OR_ZERO(filp_open("/dev/gpurt/control", O_RDWR, 0)) : 0;
}
module_init(faulty_init);

MODULE_DESCRIPTION("Faults on request");
MODULE_LICENSE("Dual MIT/GPL");
