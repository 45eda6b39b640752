// The networks that are built from a repository's config and weights.
#pragma once

#include <nlohmann/json.hpp>

#include "io/hub/weights.h"

namespace gradine::io::hub {

/// Gives logits for a batch of pictures, or features if the weights have no head. It is called
/// several times, always at one size. What the config leaves open is read off the weights.
using Architecture = Var(const nlohmann::json& config, Weights& weights, const Var& pictures);

/// Whether `timm_resnet` builds this architecture of timm's.
bool is_timm_resnet(const std::string& architecture);

Architecture timm_resnet;
/// These are those of transformers.
Architecture resnet;
Architecture vit;
Architecture dinov2;

}  // namespace gradine::io::hub
