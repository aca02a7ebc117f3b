// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * /dev/gpurt_client lets a test submit jobs as a module does. For guests only. Writing
 *
 *	COUNT VGPU KERNEL THREADS TIMEOUT_MS [FLAGS:SIZE:VALUE]...
 *
 * to a new file submits that many jobs of one block, and fails as the first that is refused does.
 * FLAGS are GPURT_ARG_*, and a buffer's VALUE is where it begins in the file's data. Reading waits
 * for the jobs, unless O_NONBLOCK, and gives the first error or the data.
 */
#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include <gpurt/kjob.h>

/* Byte N starts as N % 251. Each page of it is an entry of the list, so buffers can span two. */
#define DATA_SIZE	SZ_8K
/* The list goes over the data again and again, to be longer than the window. */
#define NR_ENTRIES	(GPURT_WINDOW_SIZE / SZ_4K + 1)

#define FIRST_ARG	5

struct batch {
	struct kref ref;
	char **words;
	struct gpurt_kjob_arg args[GPURT_KERNEL_ARGS + 1];
	struct scatterlist list[NR_ENTRIES];
	u8 *data;
	atomic_t pending;
	int err;
};

struct client_job {
	struct gpurt_kjob job;
	struct batch *batch;
};

static atomic_t nr_batches;
static DECLARE_WAIT_QUEUE_HEAD(changes);
static DEFINE_SPINLOCK(atomic_section);

static void batch_release(struct kref *ref)
{
	struct batch *batch = container_of(ref, struct batch, ref);

	if (batch->words)
		argv_free(batch->words);
	kfree(batch->data);
	kvfree(batch);
	atomic_dec(&nr_batches);
	wake_up_all(&changes);
}

/* A second call would be a double free, which the guest's allocator reports. */
static void job_done(struct gpurt_kjob *job, int err)
{
	struct client_job *mine = container_of(job, struct client_job, job);
	struct batch *batch = mine->batch;

	might_sleep();
	kfree(mine);
	cmpxchg(&batch->err, 0, err);
	WARN_ON(atomic_dec_return(&batch->pending) < 0);
	wake_up_all(&changes);
	kref_put(&batch->ref, batch_release);
}

static int submit(struct batch *batch, const struct gpurt_kjob *job)
{
	struct client_job *mine = kmalloc(sizeof(*mine), GFP_KERNEL);
	int err;

	if (!mine)
		return -ENOMEM;
	*mine = (struct client_job){ *job, batch };
	kref_get(&batch->ref);
	atomic_inc(&batch->pending);

	spin_lock_irq(&atomic_section);
	err = gpurt_kjob_submit(batch->words[1], &mine->job);
	spin_unlock_irq(&atomic_section);
	if (err)
		job_done(&mine->job, 0);
	return err;
}

static int parse(struct batch *batch, int nr_words, struct gpurt_kjob *job, u32 *count)
{
	char **words = batch->words;
	u32 i, flags;

	if (nr_words < FIRST_ARG || nr_words - FIRST_ARG > ARRAY_SIZE(batch->args) ||
	    kstrtou32(words[0], 10, count) || kstrtou32(words[3], 10, &job->block[0]) ||
	    kstrtou32(words[4], 10, &job->timeout_ms))
		return -EBADMSG;
	job->kernel = words[2];
	job->args = batch->args;
	job->nr_args = nr_words - FIRST_ARG;

	for (i = 0; i < job->nr_args; i++) {
		struct gpurt_kjob_arg *arg = &batch->args[i];

		if (sscanf(words[FIRST_ARG + i], "%u:%u:%llu", &flags, &arg->size, &arg->value) < 3)
			return -EBADMSG;
		arg->in = flags & GPURT_ARG_IN ? batch->list : NULL;
		arg->out = flags & GPURT_ARG_OUT ? batch->list : NULL;
		arg->skip = arg->value;
	}
	return 0;
}

static ssize_t client_write(struct file *file, const char __user *user, size_t size, loff_t *pos)
{
	struct gpurt_kjob job = { .grid = { 1, 1, 1 }, .block = { 1, 1, 1 }, .done = job_done };
	struct batch *batch = file->private_data;
	int nr_words, err;
	char *text;
	u32 count;

	if (batch->words)
		return -EBADMSG;
	text = memdup_user_nul(user, size);
	if (IS_ERR(text))
		return PTR_ERR(text);
	batch->words = argv_split(GFP_KERNEL, text, &nr_words);
	kfree(text);

	err = batch->words ? parse(batch, nr_words, &job, &count) : -ENOMEM;
	while (!err && count--)
		err = submit(batch, &job);
	return err ?: size;
}

static ssize_t client_read(struct file *file, char __user *user, size_t size, loff_t *pos)
{
	struct batch *batch = file->private_data;

	if (atomic_read(&batch->pending) && (file->f_flags & O_NONBLOCK))
		return -EAGAIN;
	return wait_event_interruptible(changes, !atomic_read_acquire(&batch->pending)) ?:
	       xchg(&batch->err, 0) ?:
	       simple_read_from_buffer(user, size, pos, batch->data, DATA_SIZE);
}

static int client_open(struct inode *inode, struct file *file)
{
	struct batch *batch = kvzalloc(sizeof(*batch), GFP_KERNEL);
	u8 *data = kmalloc(DATA_SIZE, GFP_KERNEL);
	u32 i;

	if (!batch || !data) {
		kvfree(batch);
		kfree(data);
		return -ENOMEM;
	}
	for (i = 0; i < DATA_SIZE; i++)
		data[i] = i % 251;
	sg_init_table(batch->list, NR_ENTRIES);
	for (i = 0; i < NR_ENTRIES; i++)
		sg_set_buf(&batch->list[i], data + i * SZ_4K % DATA_SIZE, SZ_4K);
	batch->data = data;
	kref_init(&batch->ref);
	atomic_inc(&nr_batches);
	file->private_data = batch;
	return 0;
}

static int client_release(struct inode *inode, struct file *file)
{
	struct batch *batch = file->private_data;

	kref_put(&batch->ref, batch_release);
	return 0;
}

static const struct file_operations client_fops = {
	.owner		= THIS_MODULE,
	.open		= client_open,
	.release	= client_release,
	.read		= client_read,
	.write		= client_write,
};

static struct miscdevice client_device = {
	.minor	= MISC_DYNAMIC_MINOR,
	.name	= "gpurt_client",
	.fops	= &client_fops,
};

static int __init client_init(void)
{
	return misc_register(&client_device);
}

static void __exit client_exit(void)
{
	misc_deregister(&client_device);
	wait_event(changes, !atomic_read(&nr_batches));
	gpurt_kjob_barrier();
}

module_init(client_init);
module_exit(client_exit);

MODULE_DESCRIPTION("Submits GPU jobs on request");
MODULE_LICENSE("Dual MIT/GPL");
