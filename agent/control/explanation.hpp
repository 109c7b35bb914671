// Why a container has the settings, the weight and the standing that it has, in words.
#pragma once

#include "agent/config/config.hpp"
#include "agent/inventory/profile.hpp"
#include "agent/records/fields.hpp"

namespace cgwarden {

[[nodiscard]] Explanation explain(const policy::Container& container, const Facts& facts, const Config& config,
                                  Standing standing);

}  // namespace cgwarden
