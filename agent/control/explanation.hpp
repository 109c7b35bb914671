// Why a container has the settings, the weight and the standing that it has, in words.
#pragma once

#include "agent/config/config.hpp"
#include "agent/discovery/profile.hpp"
#include "agent/records/fields.hpp"

namespace cgwarden {

[[nodiscard]] Explanation explain(const policy::Container& container, const Facts& facts, const Choices& choices,
                                  const policy::Share& share, const policy::Settings& settings, Standing standing);

}  // namespace cgwarden
