// Why a container has the weight and the standing that it has, in words.
#pragma once

#include "policy/overview.hpp"

namespace cgwarden::policy {

/// For a container whose weight is the agent's to set.
[[nodiscard]] std::string explain_weight(const Profile& profile, const Share& share, const ShareSettings& shares);

[[nodiscard]] std::string explain_standing(const Container& container, Standing standing);

}  // namespace cgwarden::policy
