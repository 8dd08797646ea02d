"""vllm_step.py MODEL STEPS: prints the CPU seconds of so many decode steps of four requests."""

import os
import sys
import time

os.environ |= {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
}
# vLLM's own small kernels have no PTX.
NATIVE = ["rms_norm", "fused_add_rms_norm", "rotary_embedding", "rotary_embedding_query_only"]


def main(model, steps):
    import vllm

    engine = vllm.LLM(
        model,
        attention_backend="TRITON_ATTN",
        enforce_eager=True,
        max_model_len=128,
        max_num_seqs=4,
        max_num_batched_tokens=64,
        block_size=16,
        kv_cache_memory_bytes=800_000,
        compilation_config={"custom_ops": ["none"]},
        ir_op_priority={name: ["native"] for name in NATIVE},
    )
    prompts = [{"prompt_token_ids": [10 + row, 20, 30]} for row in range(4)]
    sampling = vllm.SamplingParams(temperature=0, max_tokens=10, ignore_eos=True)
    engine.generate(prompts, sampling, use_tqdm=False)  # This compiles the kernels.
    start = time.process_time()
    for _ in range(steps // sampling.max_tokens):
        engine.generate(prompts, sampling, use_tqdm=False)
    print(f"timed: {time.process_time() - start}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
