#include "agent/enforce/systemd.hpp"

#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

namespace cgwarden {

bool Systemd::manages(const cgroup::Mounts& mounts) {
    // Where systemd's own cgroup is not at the top, this is somebody's subtree.
    const auto own_tree = mounts.is_v2() ? mounts.tree : mounts.tree + "/../systemd";
    return ::sd_booted() > 0 && cgroup::open_directory(own_tree + "/init.scope");
}

std::string Systemd::set(const cgroup::UnitProperty& property) {
    constexpr std::uint64_t deadline_us = 5'000'000;
    if (!bus_ || ::sd_bus_is_open(bus_.get()) <= 0) {
        sd_bus* opened = nullptr;
        if (const int status = ::sd_bus_open_system(&opened); status < 0)
            return "no system bus: " + std::generic_category().message(-status);
        bus_.reset(opened, ::sd_bus_close_unref);
        ::sd_bus_set_method_call_timeout(opened, deadline_us);
    }
    sd_bus_error error{};
    const int runtime_only = 1;
    const int status =
        ::sd_bus_call_method(bus_.get(), "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                             "org.freedesktop.systemd1.Manager", "SetUnitProperties", &error, nullptr, "sba(sv)",
                             property.unit.c_str(), runtime_only, 1, property.name, "t", property.value);
    std::string problem;
    if (status < 0) problem = error.name != nullptr ? error.name : std::generic_category().message(-status);
    ::sd_bus_error_free(&error);
    // Nothing reads this connection between calls, so whatever else has come in is let go here.
    while (::sd_bus_process(bus_.get(), nullptr) > 0) {
    }
    return problem;
}

}  // namespace cgwarden
