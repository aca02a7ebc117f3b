// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Control pages. The timer writes to them, so they must never fault. */
#include <linux/fcntl.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/sched/signal.h>
#include <linux/sched/user.h>
#include <linux/shmem_fs.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "host.h"

int gpurt_page_alloc(struct gpurt_page *page)
{
	*page = (struct gpurt_page){};
	page->control = kzalloc(sizeof(*page->control), GFP_KERNEL_ACCOUNT);
	return page->control ? 0 : -ENOMEM;
}

static int check_memfd(struct file *file)
{
	struct inode *inode = file->f_mapping->host;
	unsigned int seals;

	if (!(file->f_mode & FMODE_READ) || !(file->f_mode & FMODE_WRITE))
		return -EINVAL;
	if (!shmem_mapping(file->f_mapping) || !S_ISREG(inode->i_mode))
		return -EINVAL;

	/* Seals are never taken off, so the size that is read after them holds. */
	seals = READ_ONCE(SHMEM_I(inode)->seals);
	if (!(seals & F_SEAL_SHRINK) || (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)))
		return -EINVAL;
	return i_size_read(inode) < GPURT_CONTROL_SIZE ? -EINVAL : 0;
}

/*
 * Only a mapping can be pinned for the long term on every kernel, so the file is mapped for a
 * moment. A client that maps something else over it meanwhile misleads only itself.
 */
static int pin_first_page(struct file *file, struct page **pinned)
{
	unsigned long address = vm_mmap(file, 0, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, 0);
	struct page *page;
	int count;

	if (IS_ERR_VALUE(address))
		return address;
	/* A failed attempt may leave a page in the array that it has unpinned again. */
	count = pin_user_pages_fast(address, 1, FOLL_WRITE | FOLL_LONGTERM, &page);
	vm_munmap(address, PAGE_SIZE);
	if (count != 1)
		return count ?: -EFAULT;
	*pinned = page;
	return 0;
}

/* To the user and not to the process, whose address space may go before the context does. */
static int charge(struct gpurt_page *page)
{
	if (capable(CAP_IPC_LOCK))
		return 0;
	page->payer = get_uid(current_user());
	if (atomic_long_inc_return(&page->payer->locked_vm) > rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT)
		return -ENOMEM;
	return 0;
}

int gpurt_page_pin(struct gpurt_page *page, int fd)
{
	struct file *file = fget(fd);
	int err;

	*page = (struct gpurt_page){};
	if (!file)
		return -EBADF;
	err = check_memfd(file) ?: charge(page) ?: pin_first_page(file, &page->pinned);
	fput(file);

	if (!err) {
		page->control = vmap(&page->pinned, 1, VM_MAP, PAGE_KERNEL);
		if (!page->control)
			err = -ENOMEM;
	}
	if (err)
		gpurt_page_release(page);
	return err;
}

void gpurt_page_release(struct gpurt_page *page)
{
	if (page->pinned) {
		vunmap(page->control);
		unpin_user_pages_dirty_lock(&page->pinned, 1, true);
	} else {
		kfree(page->control);
	}
	if (page->payer) {
		atomic_long_dec(&page->payer->locked_vm);
		free_uid(page->payer);
	}
}
