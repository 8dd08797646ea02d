#include "device/engine/device_options.h"

namespace lockstep::device {

TransformerOptions transformer_options(const model::ModelConfig& model, model::Profile profile,
                                       const EngineSettings& settings,
                                       const std::vector<int>& devices, int32_t multiprocessors) {
  return {.model = model,
          .profile = profile,
          .devices = devices,
          .decode_rows = settings.lanes * (1 + settings.max_drafts),
          .prompt_rows = settings.prompt_rows,
          .max_length = settings.max_length,
          .multiprocessors = multiprocessors};
}

RuntimeConfig runtime_config(const model::ModelConfig& model, const EngineSettings& settings,
                             const std::vector<int>& devices, bool observe) {
  return RuntimeConfig({
      .lanes = settings.lanes,
      .sampler_rows = settings.sampler_rows,
      .vocabulary = model.vocabulary,
      .devices = devices,
      .layout = {.page_size = settings.page_size,
                 .capacity = geometry_of(model, settings).pages_for(settings.max_length)},
      .prompt_rows = settings.prompt_rows,
      .steps_in_flight = settings.steps_ahead + 1,
      .max_drafts = settings.max_drafts,
      .device_sampling = settings.device_sampling,
      .force_top_k = settings.force_top_k && settings.device_sampling,
      .feedback = settings.device_feedback && settings.device_sampling,
      .observe = observe,
  });
}

}  // namespace lockstep::device
