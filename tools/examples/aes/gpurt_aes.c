// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * AES on a vGPU, for the kernel's crypto API: an example of <gpurt/kjob.h>.
 *
 *	gpurt executor --vgpu crypto aes.ptx &
 *	insmod gpurt_aes.ko vgpu=crypto
 *
 * Requests fail while the vGPU has no executor, and the executor sees the keys, so nobody may get
 * these ciphers without asking for them. The lowest priority does not ensure that: the crypto API
 * takes any "ctr(aes)" that is registered before it makes one from a template. Hence they have
 * names of their own. That also keeps them from the self-tests, which would need an executor at
 * registration, and warn or panic without one.
 *
 * They are not for swap or writeback, since the executor may be waiting for the very memory that
 * the write would free. CRYPTO_ALG_ALLOCATES_MEMORY makes dm-crypt refuse them.
 */
#include <crypto/aes.h>
#include <crypto/internal/skcipher.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include <gpurt/kjob.h>

static char vgpu[GPURT_NAME_SIZE] = "default.0";
module_param_string(vgpu, vgpu, sizeof(vgpu), 0444);
MODULE_PARM_DESC(vgpu, "The vGPU whose executor has aes.ptx");

static unsigned int job_kib = 1024;
module_param(job_kib, uint, 0444);
MODULE_PARM_DESC(job_kib, "Longer requests are cut into jobs of this many KiB (1 to 2048)");

static unsigned int timeout_ms = 10000;
module_param(timeout_ms, uint, 0644);
MODULE_PARM_DESC(timeout_ms, "How long a job may take");

/* aes.ptx has the same numbers. Each of its threads takes one word. */
enum aes_mode { ECB_ENCRYPT, ECB_DECRYPT, CTR };
#define BLOCK_THREADS	256

enum { ARG_DATA, ARG_KEY, ARG_WORDS, ARG_ROUNDS, ARG_MODE, ARG_HIGH, ARG_LOW, NR_ARGS };

/**
 * struct aes_request - what a request keeps while it runs, as one job after another
 * @req: the request
 * @job: the current job
 * @args: its arguments
 * @key: the round keys, which stay in the transform: the crypto API wipes that when it frees it
 * @mode: what to do
 * @done_bytes: how much earlier jobs have covered
 */
struct aes_request {
	struct skcipher_request *req;
	struct gpurt_kjob job;
	struct gpurt_kjob_arg args[NR_ARGS];
	struct scatterlist key;
	enum aes_mode mode;
	unsigned int done_bytes;
};

static void job_done(struct gpurt_kjob *job, int err);

/* Returns -EINPROGRESS once the next job is queued. The request may be gone by then. */
static int submit_next(struct aes_request *state)
{
	struct skcipher_request *req = state->req;
	struct crypto_aes_ctx *key = crypto_skcipher_ctx(crypto_skcipher_reqtfm(req));
	u32 bytes = min_t(u32, req->cryptlen - state->done_bytes, job_kib * SZ_1K);
	/* A last, partial word ends in the buffer's padding. */
	u32 words = DIV_ROUND_UP(bytes, sizeof(u32));
	u32 rounds = 6 + key->key_length / sizeof(u32);
	struct gpurt_kjob_arg *args = state->args;
	__be64 counter[2] = {};

	if (state->mode == CTR)
		memcpy(counter, req->iv, sizeof(counter));
	sg_init_one(&state->key, state->mode == ECB_DECRYPT ? key->key_dec : key->key_enc,
		    (rounds + 1) * AES_BLOCK_SIZE);

	args[ARG_DATA] = (struct gpurt_kjob_arg){
		.size = bytes, .in = req->src, .out = req->dst, .skip = state->done_bytes,
	};
	args[ARG_KEY] = (struct gpurt_kjob_arg){ .size = state->key.length, .in = &state->key };
	args[ARG_WORDS] = GPURT_KJOB_SCALAR(u32, words);
	args[ARG_ROUNDS] = GPURT_KJOB_SCALAR(u32, rounds);
	args[ARG_MODE] = GPURT_KJOB_SCALAR(u32, state->mode);
	args[ARG_HIGH] = GPURT_KJOB_SCALAR(u64, be64_to_cpu(counter[0]));
	args[ARG_LOW] = GPURT_KJOB_SCALAR(u64, be64_to_cpu(counter[1]));
	state->job = (struct gpurt_kjob){
		.kernel		= "gpurt_aes",
		.grid		= { DIV_ROUND_UP(words, BLOCK_THREADS), 1, 1 },
		.block		= { BLOCK_THREADS, 1, 1 },
		.args		= args,
		.nr_args	= NR_ARGS,
		.timeout_ms	= READ_ONCE(timeout_ms),
		/* A request that has begun must not fail halfway for want of room. */
		.may_backlog	= state->done_bytes || req->base.flags & CRYPTO_TFM_REQ_MAY_BACKLOG,
		.done		= job_done,
	};
	return gpurt_kjob_submit(vgpu, &state->job) ?: -EINPROGRESS;
}

/* The caller finds the next unused counter in the IV. */
static void advance_counter(struct aes_request *state, u32 blocks)
{
	u64 low = state->args[ARG_LOW].value + blocks;
	u64 high = state->args[ARG_HIGH].value + (low < blocks);
	__be64 counter[2] = { cpu_to_be64(high), cpu_to_be64(low) };

	memcpy(state->req->iv, counter, sizeof(counter));
}

static void job_done(struct gpurt_kjob *job, int err)
{
	struct aes_request *state = container_of(job, struct aes_request, job);
	struct skcipher_request *req = state->req;
	u32 bytes = state->args[ARG_DATA].size;

	if (!err) {
		if (state->mode == CTR)
			advance_counter(state, DIV_ROUND_UP(bytes, AES_BLOCK_SIZE));
		state->done_bytes += bytes;
		if (state->done_bytes < req->cryptlen)
			err = submit_next(state);
	}
	if (err == -EINPROGRESS)
		return;

	/* Users of the crypto API expect to be completed as from a softirq. */
	local_bh_disable();
	skcipher_request_complete(req, err);
	local_bh_enable();
}

static int start(struct skcipher_request *req, enum aes_mode mode)
{
	struct aes_request *state = skcipher_request_ctx(req);

	if (mode != CTR && req->cryptlen % AES_BLOCK_SIZE)
		return -EINVAL;
	if (!req->cryptlen)
		return 0;
	state->req = req;
	state->mode = mode;
	state->done_bytes = 0;
	return submit_next(state);
}

static int ecb_encrypt(struct skcipher_request *req)
{
	return start(req, ECB_ENCRYPT);
}

static int ecb_decrypt(struct skcipher_request *req)
{
	return start(req, ECB_DECRYPT);
}

static int ctr_crypt(struct skcipher_request *req)
{
	return start(req, CTR);
}

static int set_key(struct crypto_skcipher *tfm, const u8 *key, unsigned int size)
{
	return aes_expandkey(crypto_skcipher_ctx(tfm), key, size);
}

static int init_tfm(struct crypto_skcipher *tfm)
{
	crypto_skcipher_set_reqsize(tfm, sizeof(struct aes_request));
	return 0;
}

static struct skcipher_alg ciphers[] = {
	{
		.base.cra_name		= "ecb(aes-gpurt)",
		.base.cra_driver_name	= "ecb-aes-gpurt",
		.base.cra_priority	= 0,
		.base.cra_flags		= CRYPTO_ALG_ASYNC | CRYPTO_ALG_ALLOCATES_MEMORY,
		.base.cra_blocksize	= AES_BLOCK_SIZE,
		.base.cra_ctxsize	= sizeof(struct crypto_aes_ctx),
		.base.cra_module	= THIS_MODULE,
		.min_keysize		= AES_MIN_KEY_SIZE,
		.max_keysize		= AES_MAX_KEY_SIZE,
		.init			= init_tfm,
		.setkey			= set_key,
		.encrypt		= ecb_encrypt,
		.decrypt		= ecb_decrypt,
	}, {
		.base.cra_name		= "ctr(aes-gpurt)",
		.base.cra_driver_name	= "ctr-aes-gpurt",
		.base.cra_priority	= 0,
		.base.cra_flags		= CRYPTO_ALG_ASYNC | CRYPTO_ALG_ALLOCATES_MEMORY,
		.base.cra_blocksize	= 1,
		.base.cra_ctxsize	= sizeof(struct crypto_aes_ctx),
		.base.cra_module	= THIS_MODULE,
		.min_keysize		= AES_MIN_KEY_SIZE,
		.max_keysize		= AES_MAX_KEY_SIZE,
		.ivsize			= AES_BLOCK_SIZE,
		.chunksize		= AES_BLOCK_SIZE,
		.init			= init_tfm,
		.setkey			= set_key,
		.encrypt		= ctr_crypt,
		.decrypt		= ctr_crypt,
	},
};

static int __init gpurt_aes_init(void)
{
	/* The key needs room too. */
	if (!job_kib || job_kib > GPURT_WINDOW_SIZE / 2 / SZ_1K)
		return -EINVAL;
	return crypto_register_skciphers(ciphers, ARRAY_SIZE(ciphers));
}

/* Transforms pin the module, so no request is left. The last one's callback may be. */
static void __exit gpurt_aes_exit(void)
{
	crypto_unregister_skciphers(ciphers, ARRAY_SIZE(ciphers));
	gpurt_kjob_barrier();
}

module_init(gpurt_aes_init);
module_exit(gpurt_aes_exit);

MODULE_DESCRIPTION("AES in ECB and CTR modes on a vGPU");
MODULE_LICENSE("Dual MIT/GPL");
