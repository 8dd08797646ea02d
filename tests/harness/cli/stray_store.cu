// stray_store INDEX: stores to that element of a buffer of 32.
#include <cstdlib>

__global__ void store(int* buffer, int index) { buffer[index] = 1; }

int main(int /*argc*/, char** argv) {
  int* buffer = nullptr;
  cudaMalloc(&buffer, 32 * sizeof(int));
  store<<<1, 1>>>(buffer, static_cast<int>(std::strtol(argv[1], nullptr, 10)));
  cudaDeviceSynchronize();
  cudaFree(buffer);
}
