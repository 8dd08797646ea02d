// attention_loop TOKENS: one query of 8 heads against a cache, in the plainest way. It is line for
// line the kernel of attention_loop.cl, on the same inputs.
#include <cuda_runtime.h>

#include <cmath>
#include <cstdio>
#include <string>
#include <vector>

namespace {

constexpr int kHeads = 8;
constexpr int kHeadSize = 128;  // also the threads of a block, and the tokens of a tile

__global__ void attention(const float* q, const float* k, const float* v, float* out, int tokens) {
  __shared__ float scores[kHeadSize];
  const int head = blockIdx.x;
  const int item = threadIdx.x;
  float maximum = -INFINITY;
  float total = 0;
  float sum = 0;
  for (int tile = 0; tile < tokens; tile += kHeadSize) {
    const int first_row = head * tokens + tile;
    float score = 0;
    for (int i = 0; i < kHeadSize; ++i) {
      score += q[head * kHeadSize + i] * k[(first_row + item) * kHeadSize + i];
    }
    scores[item] = score;
    __syncthreads();
    float next = maximum;
    for (int i = 0; i < kHeadSize; ++i) next = fmaxf(next, scores[i]);
    __syncthreads();
    scores[item] = expf(score - next);
    __syncthreads();
    total *= expf(maximum - next);
    sum *= expf(maximum - next);
    maximum = next;
    for (int i = 0; i < kHeadSize; ++i) {
      total += scores[i];
      sum += scores[i] * v[(first_row + i) * kHeadSize + item];
    }
    __syncthreads();
  }
  out[head * kHeadSize + item] = sum / total;
}

float* filled_buffer(int count, float value) {
  const std::vector<float> host(count, value);
  float* buffer = nullptr;
  cudaMalloc(&buffer, count * sizeof(float));
  cudaMemcpy(buffer, host.data(), count * sizeof(float), cudaMemcpyHostToDevice);
  return buffer;
}

}  // namespace

int main(int argc, char** argv) {
  const int tokens = argc == 2 ? std::stoi(argv[1]) : 0;
  if (tokens <= 0 || tokens % kHeadSize != 0) {
    std::fputs("usage: attention_loop TOKENS, a multiple of 128\n", stderr);
    return 2;
  }
  constexpr int kWidth = kHeads * kHeadSize;
  float* q = filled_buffer(kWidth, 0.125F);
  float* k = filled_buffer(kWidth * tokens, 0.25F);
  float* v = filled_buffer(kWidth * tokens, 0.5F);
  float* out = filled_buffer(kWidth, 0);
  attention<<<kHeads, kHeadSize>>>(q, k, v, out, tokens);
  std::vector<float> result(kWidth);
  cudaMemcpy(result.data(), out, kWidth * sizeof(float), cudaMemcpyDeviceToHost);
  for (float* buffer : {q, k, v, out}) cudaFree(buffer);
  for (int i = 0; i < kWidth; ++i) std::printf("out[%d] = %g\n", i, result[i]);
}
