#include "agent/runtime/identity.hpp"

#include "agent/base/units.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace cgwarden {
namespace {

using nlohmann::json;

constexpr std::size_t max_text_bytes = 1024;
constexpr std::size_t max_labels = 256;
constexpr std::size_t max_labels_bytes = std::size_t{64} * 1024;

bool is_own_label(std::string_view key) { return key.starts_with("cgwarden."); }

const json& member(const json& object, const char* key) {
    static const json nothing;
    const auto found = object.find(key);
    return found == object.end() ? nothing : *found;
}

std::string text_of(const json& value) {
    return value.is_string() ? value.get_ref<const std::string&>().substr(0, max_text_bytes) : "";
}

std::string first_text(const json& object, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
        if (auto text = text_of(member(object, key)); !text.empty()) return text;
    }
    return {};
}

enum class Take { all, own_only };

void add_labels(const json& object, Take take, policy::Labels& labels) {
    if (!object.is_object()) return;
    for (const auto& [key, value] : object.items()) {
        // The agent's own labels get some room past the limit, so that a crowd of others cannot hide them.
        const bool is_own = is_own_label(key);
        if ((is_own || take == Take::all) && labels.size() < (is_own ? 2 : 1) * max_labels)
            labels.emplace(key.substr(0, max_text_bytes), text_of(value));
    }
}

/// Null for anything but JSON of a sane size: a few megabytes of brackets would make a tree of hundreds.
json parse(std::string_view text) try {
    constexpr int max_depth = 32;
    constexpr int max_parts = 50'000;
    int parts = 0;
    return json::parse(text, [&](int depth, json::parse_event_t, json&) {
        if (depth > max_depth || ++parts > max_parts) throw std::length_error("too much JSON");
        return true;
    });
} catch (const std::exception&) {
    return {};
}

/// The longest go first, and the agent's own last.
void limit_labels(policy::Labels& labels) {
    std::vector<std::tuple<bool, std::size_t, std::string_view>> by_worth;
    for (const auto& [key, value] : labels) by_worth.emplace_back(!is_own_label(key), key.size() + value.size(), key);
    std::sort(by_worth.begin(), by_worth.end());
    std::size_t total_bytes = 0;
    for (const auto& [is_foreign, bytes, key] : by_worth) {
        if ((total_bytes += bytes) > max_labels_bytes) labels.erase(std::string(key));
    }
}

Answer found(Identity identity) {
    limit_labels(identity.labels);
    return {Lookup::found, std::make_shared<const Identity>(std::move(identity))};
}

Answer rubbish() { return {Lookup::failed, nullptr, "its answer does not describe a container"}; }

}  // namespace

Answer parse_engine_inspect(std::string_view text) {
    const json reply = parse(text);
    const json& config = member(reply, "Config");
    if (!config.is_object()) return rubbish();
    Identity identity;
    identity.name = text_of(member(reply, "Name"));
    if (identity.name.starts_with('/')) identity.name.erase(0, 1);
    identity.image = text_of(member(config, "Image"));
    const json& labels = member(config, "Labels");
    add_labels(labels, Take::all, identity.labels);
    // A container that has not started yet shows the year 1, and one that has stopped its previous start.
    if (member(member(reply, "State"), "Running") != false) {
        if (const auto started = parse_rfc3339_ms(text_of(member(member(reply, "State"), "StartedAt"))); started > 0)
            identity.started_unix_ms = started;
    }
    identity.pod = text_of(member(labels, "io.kubernetes.pod.name"));
    identity.pod_namespace = text_of(member(labels, "io.kubernetes.pod.namespace"));
    identity.is_sandbox = member(labels, "io.kubernetes.docker.type") == "podsandbox";
    if (const json& adjustment = member(member(reply, "HostConfig"), "OomScoreAdj"); adjustment.is_number_integer()) {
        identity.oom_score_adjustment = adjustment.get<std::int64_t>();
    }
    return found(std::move(identity));
}

Answer parse_podman_config(std::string_view text) {
    const json config = parse(text);
    Identity identity;
    identity.name = text_of(member(config, "name"));
    if (identity.name.empty()) return rubbish();
    identity.image = text_of(member(config, "rootfsImageName"));
    add_labels(member(config, "labels"), Take::all, identity.labels);
    identity.is_sandbox = member(config, "pause") == true;
    return found(std::move(identity));
}

Answer parse_oci_bundle(std::string_view text) {
    const json bundle = parse(text);
    if (!bundle.is_object()) return rubbish();
    const json& notes = member(bundle, "annotations");
    Identity identity;
    identity.name =
        first_text(notes, {"io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name"});
    identity.image = first_text(notes, {"io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName"});
    identity.pod = first_text(notes, {"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"});
    identity.pod_namespace = first_text(notes, {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"});
    identity.is_sandbox =
        first_text(notes, {"io.kubernetes.cri.container-type", "io.kubernetes.cri-o.ContainerType"}) == "sandbox";
    if (identity.is_sandbox && identity.name.empty()) identity.name = identity.pod;
    add_labels(notes, Take::own_only, identity.labels);
    if (const json& labels = member(notes, "io.kubernetes.cri-o.Labels"); labels.is_string()) {
        add_labels(parse(labels.get_ref<const std::string&>()), Take::all, identity.labels);
    }
    if (!identity.pod.empty()) {
        identity.labels.emplace("io.kubernetes.pod.name", identity.pod);
        identity.labels.emplace("io.kubernetes.pod.namespace", identity.pod_namespace);
        identity.labels.emplace("io.kubernetes.container.name", identity.name);
    }
    if (const json& adjustment = member(member(bundle, "process"), "oomScoreAdj"); adjustment.is_number_integer()) {
        identity.oom_score_adjustment = adjustment.get<std::int64_t>();
    }
    return found(std::move(identity));
}

std::string format_as_engine_inspect(const Identity& identity) {
    json reply{{"Name", "/" + identity.name}, {"Config", {{"Image", identity.image}, {"Labels", identity.labels}}}};
    if (identity.oom_score_adjustment) reply["HostConfig"]["OomScoreAdj"] = *identity.oom_score_adjustment;
    return reply.dump(-1, ' ', false, json::error_handler_t::replace);
}

EngineEvent parse_engine_event(std::string_view text) {
    const json event = parse(text);
    const auto action = text_of(member(event, "Action"));
    // The command follows the word.
    const bool is_exec = action.starts_with("exec_create");
    if (!is_exec && action != "start" && action != "rename") return {};
    return {text_of(member(member(event, "Actor"), "ID")), is_exec};
}

}  // namespace cgwarden
