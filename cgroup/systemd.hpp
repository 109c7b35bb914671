// Setting a unit's cgroup through systemd, which would undo a direct write at its next reload.
#pragma once

#include "cgroup/knobs.hpp"

#include <memory>
#include <vector>

struct sd_bus;
struct sd_bus_message;

namespace cgwarden::cgroup {

class Systemd {
public:
    static constexpr std::string_view no_such_unit = "org.freedesktop.systemd1.NoSuchUnit";

    /// Whether it is this host's init, and the tree is the one that it manages.
    [[nodiscard]] static bool manages(const Mounts& mounts);

    /// Blocks for the reply. The setting lasts until the unit ends or the host reboots. Returns the error, if any.
    [[nodiscard]] std::string set(const UnitProperty& property);

    /// Whether the unit has a device policy. systemd applies that again with any setting, which takes away devices
    /// that were allowed behind its back, as NVIDIA's container toolkit allows GPUs.
    [[nodiscard]] bool restricts_devices(const std::string& unit);

    /// Whether `systemctl freeze` holds the unit. That writes nothing to a cgroup which is frozen already.
    [[nodiscard]] bool has_frozen(const std::string& unit);

    /// Whether the unit has been given this very value.
    [[nodiscard]] bool holds(const UnitProperty& property);

    struct Scope {
        std::string name;
        std::string slice;
        std::string description;
        std::vector<pid_t> pids;
    };
    /// Asks for a scope at the lowest CPU weight: root asks the system's manager, and any other user their own. Returns
    /// the error, if any, without waiting for the processes to be moved.
    [[nodiscard]] static std::string start_scope(const Scope& scope, Version version);

    /// Puts a line where `journalctl -u UNIT` and `systemctl status UNIT` show it. May block.
    static void tell_unit(const std::string& unit, const std::string& line);

private:
    /// Returns the error, if any.
    std::string connect();
    /// Null if it cannot be read. `kind` says whose property it is; by default that of the unit's own kind.
    std::shared_ptr<sd_bus_message> get(const std::string& unit, const char* name, const char* type,
                                        std::string kind = {});
    /// Empty if it cannot be read.
    std::string get_text(const std::string& unit, const char* name, std::string kind = {});

    std::shared_ptr<sd_bus> bus_;
};

}  // namespace cgwarden::cgroup
