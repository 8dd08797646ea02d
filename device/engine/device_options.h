// How an engine's settings size the model and the runtime.
#pragma once

#include <vector>

#include "device/engine/settings.h"
#include "device/runtime/runtime_config.h"
#include "device/runtime/transformer.h"

namespace lockstep::device {

TransformerOptions transformer_options(const model::ModelConfig& model, model::Profile profile,
                                       const EngineSettings& settings,
                                       const std::vector<int>& devices,
                                       int32_t multiprocessors = 0);

RuntimeConfig runtime_config(const model::ModelConfig& model, const EngineSettings& settings,
                             const std::vector<int>& devices, bool observe);

}  // namespace lockstep::device
