// The answers to the commands that only look, as records.
#pragma once

#include "agent/control/casebook.hpp"
#include "agent/control/request.hpp"
#include "agent/loop/warden.hpp"
#include "agent/records/writer.hpp"

namespace cgwarden {

[[nodiscard]] Start describe_start(const Config& config, const cgroup::Mounts& mounts);

class Answers {
public:
    Answers(const Config& config, const cgroup::Mounts& mounts, const Warden& warden, const Casebook& casebook)
        : config_(config), mounts_(mounts), warden_(warden), casebook_(casebook) {}

    /// For `snapshot`, `queues` and `explain`. Ends with a `reply` record. Throws InputError for a name that fits
    /// nobody.
    [[nodiscard]] std::string to(const Request& request, std::int64_t dropped_records) const;

private:
    [[nodiscard]] std::vector<Standing> standings() const;
    void append_explanation(std::string& out, const std::string& name) const;

    const Config& config_;
    const cgroup::Mounts& mounts_;
    const Warden& warden_;
    const Casebook& casebook_;
};

}  // namespace cgwarden
