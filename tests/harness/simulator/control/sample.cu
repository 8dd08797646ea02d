// A program that behaves, or misbehaves, in each way that its arguments name.
#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace sample {

template <int kValue>
__global__ void store(int* out) {
  *out = kValue;
}

__global__ void never_launched(int* out) { *out = 0; }

// It is freed after main returns, which is no leak.
struct Buffer {
  Buffer() { cudaMalloc(&pointer, sizeof(int)); }
  ~Buffer() { cudaFree(pointer); }
  int* pointer = nullptr;
} buffer;

// With a default stream per thread, even a blocking stream is not ordered with it.
void race() {
  cudaStream_t stream = nullptr;
  cudaStreamCreate(&stream);
  store<1><<<1, 1>>>(buffer.pointer);
  store<1><<<1, 1, 0, stream>>>(buffer.pointer);
  cudaDeviceSynchronize();
  cudaStreamDestroy(stream);
}

void leak() {
  void* pointer = nullptr;
  cudaMalloc(&pointer, 8);
}

// Each error is dropped, as careless programs drop it.
void ignore_error(const char* mistake) {
  const auto is = [&](const char* word) { return std::strcmp(mistake, word) == 0; };
  int word = 0;
  void* huge = nullptr;
  char* bytes = reinterpret_cast<char*>(buffer.pointer);
  if (is("big-block")) store<1><<<1, 2048>>>(buffer.pointer);
  if (is("wrong-direction")) cudaMemcpy(&word, buffer.pointer, sizeof word, cudaMemcpyHostToDevice);
  if (is("overlap")) cudaMemcpy(bytes, bytes + 1, 2, cudaMemcpyDeviceToDevice);
  if (is("huge-buffer")) cudaMalloc(&huge, size_t{1} << 40);
  if (is("null-store")) store<1><<<1, 1>>>(nullptr);
  cudaDeviceSynchronize();
  std::exit(0);
}

void fork_and_exit() {
  if (fork() == 0) std::exit(0);
  wait(nullptr);
}

// The host waits for the stream without calling the runtime.
void wait_for_callback() {
  sem_t done;
  sem_init(&done, 0, 0);
  cudaLaunchHostFunc(
      nullptr, [](void* semaphore) { sem_post(static_cast<sem_t*>(semaphore)); }, &done);
  sem_wait(&done);
}

}  // namespace sample

int main(int argc, char** argv) {
  sample::store<1><<<1, 1>>>(sample::buffer.pointer);
  for (int i = 1; i < argc; ++i) {
    const auto is = [&](const char* word) { return std::strcmp(argv[i], word) == 0; };
    if (is("race")) sample::race();
    if (is("leak")) sample::leak();
    if (is("ignore")) sample::ignore_error(argv[i + 1]);
    if (is("fork")) sample::fork_and_exit();
    if (is("callback")) sample::wait_for_callback();
    if (is("unsupported")) cudaIpcCloseMemHandle(nullptr);
    if (is("abort")) std::abort();
    if (is("_exit")) _exit(0);
  }
  return cudaGetLastError() == cudaSuccess ? 0 : 1;
}
