#include "agent/config/rules.hpp"

#include "agent/base/units.hpp"
#include "cgroup/unit_paths.hpp"
#include "policy/names.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

namespace cgwarden {
namespace {

constexpr std::string_view label_prefix = "cgwarden.";

/// Backslashes are literal, as in systemd's "\x2d", and a star stays within one level.
bool literal_glob_matches(const std::string& glob, const char* text) {
    return ::fnmatch(glob.c_str(), text, FNM_PATHNAME | FNM_NOESCAPE) == 0;
}

Choices self_harm_in(const Choices& choices) {
    Choices kept;
    kept.service_class = choices.service_class;
    if (choices.priority.value <= 0) kept.priority = choices.priority;
    return kept;
}

/// Returns what the value should have been, or nothing if it was taken.
std::string take_label(std::string_view key, std::string_view value, const std::string& source, Choices& choices) {
    const auto take = [&](auto& choice, const auto& parsed, const std::string& expected) {
        choice.offer(parsed, source);
        return parsed ? std::string() : expected;
    };
    if (key == "class")
        return take(choices.service_class, parse_name<policy::Class>(lowercase(value)), list_names<policy::Class>());
    if (key == "memory-request") return take(choices.memory_request_bytes, parse_amount_bytes(value), size_help);
    if (key == "priority") {
        const auto priority = parse_integer(value);
        return take(choices.priority, priority >= -max_priority && priority <= max_priority ? priority : std::nullopt,
                    "a whole number");
    }
    const auto name = value.empty() || value.size() > max_name_bytes ? std::nullopt : std::optional(std::string(value));
    const auto expected = fmt::format("a name of 1 to {} bytes", max_name_bytes);
    if (key == "queue") return take(choices.queue, name, expected);
    if (key == "app") return take(choices.app, name, expected);
    if (key == "user") return take(choices.user, name, expected);
    return "one of the labels class, memory-request, priority, queue, app and user";
}

}  // namespace

void Choices::offer(const Choices& other) {
    service_class.offer(other.service_class);
    memory_request_bytes.offer(other.memory_request_bytes);
    priority.offer(other.priority);
    queue.offer(other.queue);
    app.offer(other.app);
    user.offer(other.user);
    vcores.offer(other.vcores);
    shares.offer(other.shares);
    memory_action.offer(other.memory_action);
    grace_ms.offer(other.grace_ms);
}

void Choices::apply_to(policy::Profile& profile) const {
    const auto apply = [](const auto& choice, auto& setting) {
        if (choice.value) setting = *choice.value;
    };
    apply(service_class, profile.service_class);
    apply(memory_request_bytes, profile.memory_request_bytes);
    apply(priority, profile.priority);
    apply(queue, profile.queue);
    apply(app, profile.app);
    apply(user, profile.user);
    apply(vcores, profile.declared_vcores);
    apply(shares, profile.cpu_weight_managed);
    apply(memory_action, profile.memory_action);
    apply(grace_ms, profile.grace_ms);
}

bool glob_matches(const std::string& glob, const std::string& text) {
    return ::fnmatch(glob.c_str(), text.c_str(), 0) == 0;
}

bool Rule::fits_path(const std::string& cgroup) const {
    if (path && !literal_glob_matches(*path, cgroup.c_str() + (cgroup.starts_with('/') ? 1 : 0))) return false;
    if (!unit) return true;
    const auto unit_path = cgroup::service_or_scope_in(cgroup);
    const std::string unit_name(unit_path.substr(unit_path.rfind('/') + 1));
    // As with systemctl, ".service" may be left out. The scope of systemd itself is no workload.
    return !unit_name.empty() && unit_name != "init.scope" &&
           (literal_glob_matches(*unit, unit_name.c_str()) ||
            literal_glob_matches(*unit + ".service", unit_name.c_str()));
}

bool Rule::fits(const policy::Profile& profile) const {
    const auto holds = [](const std::optional<std::string>& glob, const std::string& text) {
        return !glob || (!text.empty() && glob_matches(*glob, text));
    };
    return fits_path(profile.cgroup) && holds(name, profile.name) && holds(image, profile.image) &&
           std::ranges::all_of(labels, [&](const auto& wanted) {
               const auto label = profile.labels.find(wanted.first);
               return label != profile.labels.end() && glob_matches(wanted.second, label->second);
           });
}

void Rules::add(Rule rule) {
    std::vector<std::string_view> globs;
    if (rule.path) globs.emplace_back(*rule.path);
    if (rule.unit) globs.emplace_back(*rule.unit);
    by_path_.add(globs);
    if (rule.name) globs.emplace_back(*rule.name);
    if (rule.image) globs.emplace_back(*rule.image);
    for (const auto& [key, glob] : rule.labels) globs.emplace_back(glob);
    by_any_condition_.add(globs);
    all_.push_back(std::move(rule));
}

std::vector<const Rule*> Rules::fitting(const policy::Profile& profile) const {
    std::vector<std::string_view> texts{profile.cgroup, profile.name, profile.image};
    for (const auto& [key, value] : profile.labels) texts.emplace_back(value);
    std::vector<const Rule*> found;
    for (const auto index : by_any_condition_.candidates(texts)) {
        if (all_[index].fits(profile)) found.push_back(&all_[index]);
    }
    return found;
}

std::vector<const Rule*> Rules::fitting_path(const std::string& cgroup) const {
    std::vector<const Rule*> found;
    for (const auto index : by_path_.candidates({cgroup})) {
        if (all_[index].fits_path(cgroup)) found.push_back(&all_[index]);
    }
    return found;
}

cgroup::Match match_cgroup(const Rules& rules, const std::string& path) {
    cgroup::Match match = cgroup::recognise(path);
    if (match.role == cgroup::Role::container || match.role == cgroup::Role::helper) return match;
    policy::Profile bare;
    bare.cgroup = path;
    bare.name = path.substr(path.rfind('/') + 1);
    const auto fitting = rules.fitting(bare);
    const bool by_unit = cgroup::service_or_scope_in(path) == path &&
                         std::ranges::any_of(fitting, [](const Rule* rule) { return rule->unit.has_value(); });
    if (!by_unit && std::ranges::none_of(fitting, [](const Rule* rule) { return rule->path.has_value(); }))
        return match;
    match.role = cgroup::Role::container;
    match.runtime = by_unit ? cgroup::Runtime::systemd : cgroup::Runtime::cgroup;
    match.id = path.substr(1);
    match.name = bare.name;
    return match;
}

Choices choose_by_rules(const std::vector<const Rule*>& fitting, LabelTrust trust) {
    Choices choices;
    for (const Rule* rule : fitting) {
        const bool rests_on_untrusted_label =
            trust == LabelTrust::self_harm_only && !rule->labels.empty() && !rule->path && !rule->unit;
        choices.offer(rests_on_untrusted_label ? self_harm_in(rule->choices) : rule->choices);
    }
    return choices;
}

Choices choose_by_labels(const policy::Labels& labels, LabelTrust trust, std::vector<std::string>& complaints) {
    Choices choices;
    for (auto label = labels.lower_bound(std::string(label_prefix));
         label != labels.end() && label->first.starts_with(label_prefix); ++label) {
        const auto& [key, value] = *label;
        const auto expected =
            take_label(std::string_view(key).substr(label_prefix.size()), trim(value), "label " + key, choices);
        if (expected.empty()) continue;
        complaints.push_back(fmt::format("label {}=\"{}\" is ignored, and labels leave it guaranteed: expected {}", key,
                                         value.substr(0, 64), expected));
        choices.service_class = {policy::Class::guaranteed, "the bad label " + key};
    }
    if (trust == LabelTrust::full) return choices;
    if (choices.priority.value > 0 || choices.memory_request_bytes.value || choices.queue.value || choices.app.value ||
        choices.user.value) {
        complaints.emplace_back("it is rootless, so its labels may set only its class and a priority of 0 or less");
    }
    return self_harm_in(choices);
}

Fixed fixed_by_path(const Rules& rules, const std::string& cgroup) {
    Choices first;
    Choices first_by_path;
    for (const Rule* rule : rules.fitting_path(cgroup)) {
        first.offer(rule->choices);
        if (!rule->needs_runtime()) first_by_path.offer(rule->choices);
    }
    const auto contested = [&](auto setting) { return (first.*setting).source != (first_by_path.*setting).source; };
    const auto fixed = [&](auto setting) { return (first_by_path.*setting).value && !contested(setting); };
    return {fixed(&Choices::service_class), fixed(&Choices::memory_request_bytes), fixed(&Choices::priority),
            contested(&Choices::service_class), contested(&Choices::shares)};
}

}  // namespace cgwarden
