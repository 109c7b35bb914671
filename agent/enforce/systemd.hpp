// Setting a unit's cgroup through systemd, which would undo a direct write at its next reload.
#pragma once

#include "cgroup/knobs.hpp"

#include <memory>

struct sd_bus;

namespace cgwarden {

class Systemd {
public:
    static constexpr std::string_view no_such_unit = "org.freedesktop.systemd1.NoSuchUnit";

    /// Whether it is this host's init, and the tree is the one that it manages.
    [[nodiscard]] static bool manages(const cgroup::Mounts& mounts);

    /// Blocks for the reply. The setting lasts until the unit ends or the host reboots. Returns the error, if any.
    [[nodiscard]] std::string set(const cgroup::UnitProperty& property);

private:
    std::shared_ptr<sd_bus> bus_;
};

}  // namespace cgwarden
