// tiny_launches STEPS: what an eager framework does. Each step uploads a few numbers, runs eight
// small elementwise kernels, and waits for one result.
#include <cuda_runtime.h>

#include <cstdio>
#include <string>
#include <utility>

namespace {

constexpr int kCount = 256;
constexpr int kKernelsPerStep = 8;

__global__ void add(const float* in, const float* step, float* out, int count) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = in[index] + *step;
}

}  // namespace

int main(int argc, char** argv) {
  const int steps = argc == 2 ? std::stoi(argv[1]) : 0;
  if (steps <= 0) {
    std::fputs("usage: tiny_launches STEPS\n", stderr);
    return 2;
  }
  float* in = nullptr;
  float* out = nullptr;
  float* addend = nullptr;
  cudaStream_t stream = nullptr;
  for (float** buffer : {&in, &out, &addend}) cudaMalloc(buffer, kCount * sizeof(float));
  cudaStreamCreate(&stream);
  cudaMemsetAsync(in, 0, kCount * sizeof(float), stream);
  const float one = 1;
  float last = 0;
  for (int step = 0; step < steps; ++step) {
    cudaMemcpyAsync(addend, &one, sizeof one, cudaMemcpyHostToDevice, stream);
    for (int kernel = 0; kernel < kKernelsPerStep; ++kernel) {
      add<<<2, kCount / 2, 0, stream>>>(in, addend, out, kCount);
      std::swap(in, out);
    }
    cudaMemcpyAsync(&last, in + kCount - 1, sizeof last, cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
  }
  cudaStreamDestroy(stream);
  for (float* buffer : {in, out, addend}) cudaFree(buffer);
  return last == static_cast<float>(steps * kKernelsPerStep) ? 0 : 1;
}
