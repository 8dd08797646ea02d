#include "harness/bench/bench.h"

#include "harness/bench/suite.h"
#include "harness/report/folder.h"
#include "harness/variants/kernel.h"

namespace lockstep::bench {
namespace {

void save(const Figures& figures, const std::filesystem::path& out) {
  report::write_file(out / "bench.json", as_json(figures));
  report::write_file(out / "bench.svg", as_svg(figures));
}

}  // namespace

Figure attempt(const Case& measured, const std::function<void(Figure&)>& measure) {
  Figure figure{.measured = measured};
  try {
    measure(figure);
  } catch (const Skipped& skipped) {
    figure.skipped = skipped.what();
  } catch (const variants::Declined&) {
    figure.skipped = "it declines this shape";
  } catch (const std::exception& error) {
    const auto* cuda = dynamic_cast<const device::CudaError*>(&error);
    if (cuda != nullptr && cuda->code() == cudaErrorMemoryAllocation) {
      figure.skipped = "it does not fit in the free memory";
    } else {
      // A variant may be built for another card, which says nothing of our kernels.
      (measured.is_variant ? figure.skipped : figure.failure) = error.what();
    }
    (void)cudaGetLastError();
  }
  return figure;
}

Figures run_benchmarks(const BenchOptions& options) {
  sim::control::Simulator* simulator = sim::control::simulator();
  cudaDeviceProp gpu = {};
  device::check(cudaGetDeviceProperties(&gpu, 0), "describing the GPU");
  Figures figures{.device = simulator ? "simulated H100" : gpu.name,
                  .simulated = simulator != nullptr,
                  .small = options.small};
  create_directories(options.out);
  save(figures, options.out);
  options.print(figures.title());

  const Scale scale = options.small ? Scale::kSmall : simulator ? Scale::kSimulator : Scale::kCard;
  const size_t cold_bytes = options.small ? 0 : size_t{4} * gpu.l2CacheSize;
  for (const Case& measured : suite(scale, options.variant_folder)) {
    figures.cases.push_back(attempt(measured, [&](Figure& figure) {
      if (simulator != nullptr) {
        figure.counts = count(*simulator, measured);
      } else {
        figure.seconds = time(measured, cold_bytes);
      }
    }));
    options.print(newest_as_text(figures));
    save(figures, options.out);
  }

  if (!options.small) {
    if (simulator != nullptr) simulator->reset({});
    figures.page_moves = bench_page_moves();
    options.print(page_moves_as_text(figures));
  }
  figures.complete = true;
  save(figures, options.out);
  return figures;
}

}  // namespace lockstep::bench
