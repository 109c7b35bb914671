#include "cgroup/systemd.hpp"

#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
// The source's path is no business of the journal's.
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>

namespace cgwarden::cgroup {

bool Systemd::manages(const Mounts& mounts) {
    // Where systemd's own cgroup is not at the top, this is somebody's subtree.
    const auto own_tree = mounts.is_v2() ? mounts.tree : mounts.tree + "/../systemd";
    return ::sd_booted() > 0 && open_directory(own_tree + "/init.scope");
}

std::string Systemd::connect() {
    constexpr std::uint64_t deadline_us = 5'000'000;
    // Nothing reads this connection between calls, so whatever else has come in is let go here.
    while (bus_ && ::sd_bus_process(bus_.get(), nullptr) > 0) {
    }
    if (bus_ && ::sd_bus_is_open(bus_.get()) > 0) return {};
    sd_bus* opened = nullptr;
    if (const int status = ::sd_bus_open_system(&opened); status < 0)
        return "no system bus: " + std::generic_category().message(-status);
    bus_.reset(opened, ::sd_bus_close_unref);
    ::sd_bus_set_method_call_timeout(opened, deadline_us);
    return {};
}

std::shared_ptr<sd_bus_message> Systemd::get(const std::string& unit, const char* name, const char* type,
                                             std::string kind) {
    char* encoded = nullptr;
    if (!connect().empty() || ::sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &encoded) < 0)
        return {};
    const std::unique_ptr<char, void (*)(void*)> path(encoded, std::free);
    if (kind.empty()) kind = unit.substr(unit.rfind('.') + 1);
    kind[0] = static_cast<char>(std::toupper(kind[0]));
    sd_bus_message* reply = nullptr;
    if (::sd_bus_get_property(bus_.get(), "org.freedesktop.systemd1", path.get(),
                              ("org.freedesktop.systemd1." + kind).c_str(), name, nullptr, &reply, type) < 0)
        return {};
    return {reply, ::sd_bus_message_unref};
}

std::string Systemd::get_text(const std::string& unit, const char* name, std::string kind) {
    const auto reply = get(unit, name, "s", std::move(kind));
    const char* text = nullptr;
    return reply && ::sd_bus_message_read(reply.get(), "s", &text) > 0 ? text : "";
}

bool Systemd::restricts_devices(const std::string& unit) {
    if (const auto policy = get_text(unit, "DevicePolicy"); policy != "auto") return !policy.empty();
    // Under that policy any list of devices is a restriction.
    const auto allowed = get(unit, "DeviceAllow", "a(ss)");
    return allowed && ::sd_bus_message_enter_container(allowed.get(), 'a', "(ss)") > 0 &&
           ::sd_bus_message_at_end(allowed.get(), 0) == 0;
}

bool Systemd::has_frozen(const std::string& unit) { return get_text(unit, "FreezerState", "unit") == "frozen"; }

bool Systemd::holds(const UnitProperty& property) {
    if (property.value == UnitProperty::unset) return false;
    const auto reply = get(property.unit, property.name, property.is_flag ? "b" : "t");
    if (int flag = 0; reply && property.is_flag)
        return ::sd_bus_message_read(reply.get(), "b", &flag) > 0 && (flag != 0) == (property.value != 0);
    std::uint64_t value = 0;
    return reply && ::sd_bus_message_read(reply.get(), "t", &value) > 0 && value == property.value;
}

void Systemd::tell_unit(const std::string& unit, const std::string& line) {
    ::sd_journal_send("MESSAGE=%s", line.c_str(), "OBJECT_SYSTEMD_UNIT=%s", unit.c_str(), "PRIORITY=%d", LOG_WARNING,
                      "SYSLOG_IDENTIFIER=cgwarden", nullptr);
}

std::string Systemd::start_scope(const Scope& scope, Version version) {
    // cron gives its jobs no variable that names the user's bus.
    const std::string user = std::to_string(::geteuid());
    const std::string address = ::geteuid() == 0 ? "/run/dbus/system_bus_socket" : "/run/user/" + user + "/bus";
    sd_bus* made = nullptr;
    ::sd_bus_new(&made);
    const std::shared_ptr<sd_bus> bus(made, ::sd_bus_close_unref);
    ::sd_bus_set_address(made, ("unix:path=" + address).c_str());
    ::sd_bus_set_bus_client(made, 1);
    if (const int status = ::sd_bus_start(made); status < 0) {
        return address + ": " + std::generic_category().message(-status) +
               (::geteuid() == 0 ? "" : "; `loginctl enable-linger " + user + "` keeps the user's manager running");
    }
    sd_bus_message* call = nullptr;
    ::sd_bus_message_new_method_call(made, &call, "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                                     "org.freedesktop.systemd1.Manager", "StartTransientUnit");
    const std::shared_ptr<sd_bus_message> owner(call, ::sd_bus_message_unref);
    ::sd_bus_message_append(call, "ss", scope.name.c_str(), "fail");
    ::sd_bus_message_open_container(call, 'a', "(sv)");
    ::sd_bus_message_append(call, "(sv)(sv)(sv)(sv)(sv)", "Description", "s", scope.description.c_str(), "Slice", "s",
                            scope.slice.c_str(), "CollectMode", "s", "inactive-or-failed", "MemoryAccounting", "b", 1,
                            version == Version::v2 ? "CPUWeight" : "CPUShares", "t",
                            static_cast<std::uint64_t>(to_kernel_weight(1, version)));
    for (const pid_t pid : scope.pids) ::sd_bus_message_append(call, "(sv)", "PIDs", "au", 1, pid);
    ::sd_bus_message_close_container(call);
    ::sd_bus_message_append(call, "a(sa(sv))", 0);
    sd_bus_error error{};
    const int status = ::sd_bus_call(made, call, 0, &error, nullptr);
    std::string problem;
    if (status < 0) problem = error.message != nullptr ? error.message : std::generic_category().message(-status);
    ::sd_bus_error_free(&error);
    return problem;
}

std::string Systemd::set(const UnitProperty& property) {
    if (auto problem = connect(); !problem.empty()) return problem;
    sd_bus_error error{};
    const int runtime_only = 1;
    const auto call = [&](const char* type, auto value) {
        return ::sd_bus_call_method(bus_.get(), "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                                    "org.freedesktop.systemd1.Manager", "SetUnitProperties", &error, nullptr, "sba(sv)",
                                    property.unit.c_str(), runtime_only, 1, property.name, type, value);
    };
    const int status = property.is_flag ? call("b", static_cast<int>(property.value)) : call("t", property.value);
    std::string problem;
    if (status < 0) problem = error.name != nullptr ? error.name : std::generic_category().message(-status);
    ::sd_bus_error_free(&error);
    return problem;
}

}  // namespace cgwarden::cgroup
