// stray_store INDEX [THREADS]: stores to that element of a buffer of 32.
#include <cstdlib>

__global__ void store(int* buffer, int index) { buffer[index] = 1; }

int main(int argc, char** argv) {
  int* buffer = nullptr;
  cudaMalloc(&buffer, 32 * sizeof(int));
  const unsigned threads = argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 1;
  store<<<1, threads>>>(buffer, static_cast<int>(std::strtol(argv[1], nullptr, 10)));
  cudaDeviceSynchronize();
  cudaFree(buffer);
}
