#include <algorithm>

#include "harness/qualify/stages/sweep.h"

namespace lockstep::qualify {
namespace {

using enum Approximation;

__device__ float approximate(Approximation which, float x, float dividend) {
  float y = 0;
  if (which == kEx2) asm volatile("ex2.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kLg2) asm volatile("lg2.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kRcp) asm volatile("rcp.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kRsqrt) asm volatile("rsqrt.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kSqrt) asm volatile("sqrt.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kSin) asm volatile("sin.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kCos) asm volatile("cos.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kTanh) asm volatile("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
  if (which == kFastDivision)
    asm volatile("div.approx.f32 %0, %1, %2;" : "=f"(y) : "f"(dividend), "f"(x));
  if (which == kFullDivision)
    asm volatile("div.full.f32 %0, %1, %2;" : "=f"(y) : "f"(dividend), "f"(x));
  return y;
}

__device__ double exact(Approximation which, double x, double dividend) {
  if (which == kEx2) return exp2(x);
  if (which == kLg2) return log2(x);
  if (which == kRsqrt) return 1 / sqrt(x);
  if (which == kSqrt) return sqrt(x);
  if (which == kSin) return sinpi(x * M_1_PI);
  if (which == kCos) return cospi(x * M_1_PI);
  if (which == kTanh) return tanh(x);
  return (which == kRcp ? 1 : dividend) / x;
}

// In proportion to the bound that applies to x, so the largest in a binade is the nearest to it.
__device__ float error_of(Approximation which, float x, float y, double wanted) {
  if (isnan(y) || isnan(wanted)) return isnan(y) == isnan(wanted) ? 0 : INFINITY;
  if (y == static_cast<float>(wanted)) return 0;
  const double error = fabs(y - wanted);
  const float size = fabsf(x);
  if (which == kSin || which == kCos) {
    if (size > 100 * M_PI) return 0;
    return static_cast<float>(size > 2 * M_PI ? error * 0x1p14 / 0x1.3bp-1
                                              : error * 0x1p20 / 0x1.84p-1);
  }
  if (which == kLg2 && size > 0.5F && size < 2) return static_cast<float>(error);
  const double magnitude = fmin(fmax(fabs(wanted), 0x1p-126), 0x1p127);
  const bool is_in_ulps = which == kEx2 || which == kRcp || which >= kFastDivision;
  return static_cast<float>(error / (is_in_ulps ? scalbn(1.0, ilogb(magnitude)) : magnitude));
}

__global__ void sweep(Approximation which, uint32_t count, SweptBinade* binades) {
  const uint32_t stride = kBinadeSize / count;
  unsigned long long digest = 0;
  unsigned long long worst = 0;
  for (uint32_t index = blockIdx.y * blockDim.x + threadIdx.x; index < count;
       index += gridDim.y * blockDim.x) {
    const uint32_t input = blockIdx.x * kBinadeSize + index * stride + index % stride;
    const float x = __uint_as_float(input);
    const float dividend = __uint_as_float(dividend_for(input));
    const float y = approximate(which, x, dividend);
    unsigned long long hash = (uint64_t{input} << 32 | __float_as_uint(y)) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    digest += hash ^ hash >> 32;
    const float error = error_of(which, x, y, exact(which, x, dividend));
    worst = max(worst, static_cast<unsigned long long>(__float_as_uint(error)) << 32 | input);
  }
  atomicAdd(&binades[blockIdx.x].digest, digest);
  atomicMax(&binades[blockIdx.x].worst, worst);
}

}  // namespace

cudaError_t launch_sweep(Approximation which, uint32_t count, SweptBinade* binades) {
  const uint32_t threads = std::min(count, 256U);
  sweep<<<dim3(kBinades, std::min(count / threads, 8U)), threads>>>(which, count, binades);
  return cudaGetLastError();
}

}  // namespace lockstep::qualify
