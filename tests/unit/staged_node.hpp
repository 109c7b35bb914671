// A sampler, a watch and an engine on a set clock, over files that stand in for the kernel's.
#pragma once

#include "agent/watch/memory_watch.hpp"
#include "policy/engine.hpp"
#include "policy/load.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace cgwarden {

/// Containers under /apps, of which those named batch* are opportunistic. The host has 16 GiB.
struct StagedNode {
    struct Use {
        std::int64_t anon_mib = 0;
        std::int64_t cache_mib = 0;
        std::int64_t cpu_us = 0;
    };

    StagedNode() {
        if (::mkdtemp(root.data()) == nullptr) throw std::system_error(cgroup::last_error());
        std::filesystem::create_directory(root + "/apps");
        mounts.directories.fill(mounts.tree = root);
        config.node.proc_root = root;
        publish();
    }
    ~StagedNode() { std::filesystem::remove_all(root); }

    /// In place, as the sampler keeps files open.
    void write(const std::string& path, const std::string& text) const { std::ofstream(root + path) << text << "\n"; }

    void publish() const {
        const auto write_memory = [&](const std::string& path, const Use& use) {
            write(path + "/memory.current", std::to_string((use.anon_mib + use.cache_mib) << 20));
            write(path + "/memory.stat",
                  fmt::format("anon {0}\nfile {1}\ninactive_file {1}", use.anon_mib << 20, use.cache_mib << 20));
        };
        Use all;
        for (const auto& [name, use] : uses) {
            const std::string path = "/apps/" + name;
            std::filesystem::create_directory(root + path);
            write_memory(path, use);
            write(path + "/cpu.stat", fmt::format("usage_usec {}", use.cpu_us));
            if (!std::filesystem::exists(root + path + "/cgroup.procs")) write(path + "/cgroup.procs", "4194000");
            all = {all.anon_mib + use.anon_mib, all.cache_mib + use.cache_mib};
        }
        write_memory("/apps", all);
        const auto anon_kib = (all.anon_mib + outside_mib) << 10;
        write("/meminfo", fmt::format("MemTotal: {} kB\nMemAvailable: {} kB\nActive(anon): {} kB", 16 << 20,
                                      (16 << 20) - anon_kib, anon_kib));
    }

    /// By its own doing, which takes CPU time.
    void grow(const std::string& name, std::int64_t anon_mib, std::int64_t cache_mib = 0) {
        Use& use = uses[name];
        use = {use.anon_mib + anon_mib, use.cache_mib + cache_mib, use.cpu_us + 1000};
        publish();
    }

    void start() {
        engine.configure(config.policy);
        sampler.emplace(Context{loop, clock, config, mounts, [](auto&&) {}}, [](auto&&...) { return policy::Count{}; });
        watch.emplace(loop, clock, *sampler, [this] {
            ++looks;
            step(policy::Trigger::watch);
        });
        sampler->start();
        engine.begin(sampler->snapshot());
        // Past each container's first refresh.
        for (int second = 0; second < 3; ++second) sample();
    }

    void step(policy::Trigger trigger) {
        sampler->look(trigger, watch->levels(), {});
        for (plan = engine.step(sampler->snapshot()); plan.stale.any(); plan = engine.step(sampler->snapshot()))
            sampler->reread(plan.stale);
        for (const policy::Action& action : plan.actions) {
            if (action.verb == policy::Verb::terminate) victims.push_back(action.profile->name);
        }
        watch->aim(plan.alert);
        sampler->heed(plan.alert);
        if (!plan.alert.wants_survey) return;
        sampler->begin_survey(false);
        finish_sweep(policy::Trigger::watch);
    }

    void finish_sweep(policy::Trigger trigger) {
        while (!sampler->sweep_some()) {
        }
        step(trigger);
    }

    void sample() {
        clock.set_ns = clock.now_ns() + 1'000'000'000;
        sampler->begin_sample(1000, 0);
        finish_sweep(policy::Trigger::sample);
    }

    /// Lets the time pass, with the watch waking as its timer would.
    void pass_ms(std::int64_t ms) {
        const auto until_ns = clock.now_ns() + ms * 1'000'000;
        for (; watch->wake_ns() && watch->wake_ns() <= until_ns; ++wakes) {
            clock.set_ns = watch->wake_ns();
            watch->wake();
        }
        clock.set_ns = until_ns;
    }

    [[nodiscard]] const policy::Usage& usage_of(const std::string& name) const {
        const auto& all = sampler->snapshot().containers;
        return std::ranges::find(all, name, [](const policy::Container& one) { return one.profile->name; })->usage;
    }
    [[nodiscard]] std::int64_t seen_mib(const std::string& name) const {
        return usage_of(name).memory_unreclaimable_bytes.value_or(0) >> 20;
    }

    std::string root = std::filesystem::temp_directory_path() / "node-XXXXXX";
    std::map<std::string, Use> uses;
    std::int64_t outside_mib = 1000;
    Config config =
        parse_config("containers = [{path = 'apps/batch*', class = 'opportunistic'}, {path = 'apps/*'}]", "");
    cgroup::Mounts mounts{cgroup::Version::v2, true, {}, {}};
    Clock clock{1'000'000'000};
    EventLoop loop;
    policy::Engine engine{config.policy};
    std::optional<Sampler> sampler;
    std::optional<MemoryWatch> watch;
    policy::Plan plan;
    std::vector<std::string> victims;
    int looks = 0;
    int wakes = 0;
};

}  // namespace cgwarden
