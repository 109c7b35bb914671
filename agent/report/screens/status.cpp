// The screen that `status` prints and `top` keeps live.
#include "agent/base/escape.hpp"
#include "agent/base/units.hpp"
#include "agent/report/screens/screen.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

namespace cgwarden {
namespace {

constexpr std::size_t wide_columns = 140;
constexpr std::size_t most_pools_on_screen = 3;
constexpr std::size_t most_leases_on_screen = 3;

policy::Real ratio(const auto& part, const auto& whole) {
    return part && whole > 0 ? policy::Real(static_cast<double>(*part) / static_cast<double>(*whole)) : std::nullopt;
}

std::string decimal(policy::Real value, int places) { return value ? fmt::format("{:.{}f}", *value, places) : "-"; }

constexpr std::array stall_figures{std::pair{"CPU", &policy::Contention::cpu_stall_percent},
                                   std::pair{"memory", &policy::Contention::memory_stall_percent},
                                   std::pair{"disk", &policy::Contention::io_stall_percent}};

/// For each resource, the guaranteed workload that waits for it the most.
std::string describe_worst_stalls(const View& view) {
    std::vector<std::string> parts;
    for (const auto& [resource, figure] : stall_figures) {
        const ContainerView* worst = nullptr;
        double most_percent = 1;
        for (const ContainerView& one : view.containers) {
            const double percent = (one.container.contention.*figure).value_or(0);
            if (one.profile.service_class != policy::Class::guaranteed || percent < most_percent) continue;
            most_percent = percent;
            worst = &one;
        }
        if (worst != nullptr) parts.push_back(fmt::format("{} {:.0f}% in {}", resource, most_percent, worst->title()));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
}

void add_leases(const View& view, const Layout& layout, Lines& lines) {
    std::size_t leases = 0;
    for (const policy::Demand& lease : view.demands) {
        if (!lease.granted || (++leases > most_leases_on_screen && layout.rows)) continue;
        std::string text =
            fmt::format("Lease  {}{} {}, {} left", lease.count > 1 ? fmt::format("{} x ", lease.count) : "",
                        format_size(lease.memory_bytes), name_of(lease.service_class),
                        format_duration((lease.lease_left_ms.value_or(0) + 999) / 1000 * 1000));
        for (const auto& [key, name] : {std::pair{"queue", lease.queue}, {"app", lease.app}, {"user", lease.user}})
            text += name.empty() ? "" : fmt::format(", {} {}", key, name);
        lines.push_back({{fit(text, layout.columns)}});
    }
    if (layout.rows && leases > most_leases_on_screen)
        lines.push_back({{fmt::format("       and {} more leases", leases - most_leases_on_screen)}});
}

Lines lay_out_node(const View& view, const Layout& layout) {
    const policy::Node& node = view.node;
    const NodeSummary& summary = view.summary;
    const std::size_t cells = std::clamp<std::size_t>(layout.columns / 4, 10, 50);
    const bool enforcing = view.start.mode == Mode::enforce;
    const auto services =
        std::ranges::count(view.containers, false, [](const auto& one) { return one.profile.is_counted; });
    Lines lines{{{"cgwarden "},
                 {std::string(name_of(view.start.mode)), enforcing ? Tone::warning : Tone::good},
                 {fmt::format(" mode, {} containers{}, cgroup v{}", summary.containers,
                              services == 0 ? "" : fmt::format(" and {} uncounted services", services),
                              view.start.cgroup_version)}}};
    if (layout.standalone)
        lines.push_back({{"No service is reachable: sampling for itself, and changing nothing.", Tone::warning}});
    const auto gauge = [&](const char* name, policy::Count used_bytes, policy::Count capacity_bytes,
                           const std::string& tail) {
        lines.push_back({{name},
                         bar(ratio(used_bytes, capacity_bytes), cells, view.start.memory_threshold),
                         {fmt::format(" {} of {}{}", format_size(used_bytes), format_size(capacity_bytes), tail)}});
    };
    gauge("Memory ", summary.memory_used_bytes, node.memory_capacity_bytes,
          fmt::format(", headroom {} to {:g}%", format_size(summary.memory_headroom_bytes),
                      view.start.memory_threshold * 100));
    if (node.host_memory_bytes && node.host_memory_available_bytes)
        gauge("Host   ", *node.host_memory_bytes - *node.host_memory_available_bytes + summary.host_cache_in_use_bytes,
              node.host_memory_bytes,
              summary.host_cache_in_use_bytes < policy::mebibyte
                  ? ""
                  : fmt::format(", with {} of cache in use", format_size(summary.host_cache_in_use_bytes)));
    auto pools = view.pools;
    std::ranges::stable_sort(pools, std::greater{}, [](const std::pair<policy::Pool, PoolSummary>& one) {
        const policy::Count used_bytes = one.second.memory_used_bytes;
        return std::pair(one.second.watched, ratio(used_bytes, policy::Count(one.first.memory_capacity_bytes)));
    });
    const std::size_t shown_pools = std::min(pools.size(), layout.rows ? most_pools_on_screen : pools.size());
    for (const auto& [pool, figures] : std::span(pools).first(shown_pools)) {
        gauge("Pool   ", figures.memory_used_bytes, pool.memory_capacity_bytes, " in ");
        const auto taken_columns = cells + 7 + lines.back().back().text.size();
        lines.back().push_back({fit(pool.cgroup, std::max(layout.columns, taken_columns + 8) - taken_columns)});
    }
    if (shown_pools < pools.size())
        lines.push_back({{fmt::format("       and {} more pools", pools.size() - shown_pools)}});
    lines.push_back({{"CPU    "},
                     bar(summary.cpu_used, cells, view.start.cpu_threshold),
                     {fmt::format(" {:.0f}% of {:g} cores, ", summary.cpu_used * 100, node.cores)},
                     {fmt::format("streak {} of {} above {:g}%", summary.cpu_streak, view.start.max_cpu_overruns,
                                  view.start.cpu_threshold * 100),
                      summary.cpu_streak > 0 ? Tone::danger : Tone::plain}});
    if (const std::string stalls = describe_worst_stalls(view); !stalls.empty())
        lines.push_back({{fit("Stalls " + stalls, layout.columns)}});

    if (summary.paused_ms > 0 || summary.cpu_time_lost_ms > 0 || summary.paused_containers > 0) {
        lines.push_back({{fit(
            fmt::format("Batch  {} paused now; so far {} paused, and {} of CPU time lost", summary.paused_containers,
                        format_duration(summary.paused_ms), format_duration(summary.cpu_time_lost_ms)),
            layout.columns)}});
    }
    add_leases(view, layout, lines);

    const auto next = std::ranges::find(view.containers, policy::Count(1),
                                        [](const ContainerView& one) { return one.standing.victim_rank; });
    std::string standing = "Next in line: " + (next == view.containers.end() ? "nobody" : next->title());
    if (const auto waiting = std::ranges::count(view.demands, false, &policy::Demand::granted))
        standing += fmt::format("; {} waiting in admit", waiting);
    if (summary.dropped_records > 0) standing += fmt::format("; {} records dropped", summary.dropped_records);
    lines.push_back({{fit(standing, layout.columns)}});
    return lines;
}

std::vector<const ContainerView*> select_rows(const View& view, const Layout& layout) {
    std::vector<const ContainerView*> rows;
    const std::string wanted = lowercase(layout.filter);
    for (const ContainerView& one : view.containers) {
        const policy::Profile& profile = one.profile;
        if (wanted.empty() || lowercase(fmt::format("{} {} {} {} {}", one.title(), profile.image, profile.queue,
                                                    name_of(profile.service_class), name_of(one.treatment.state)))
                                      .find(wanted) != std::string::npos) {
            rows.push_back(&one);
        }
    }
    const auto key = [&](const ContainerView* one) {
        if (layout.sort == SortKey::memory) return -static_cast<double>(policy::used_bytes(one->container));
        if (layout.sort == SortKey::cpu) return -one->container.usage.cpu_percent.value_or(0);
        return layout.sort == SortKey::next
                   ? static_cast<double>(one->standing.victim_rank.value_or(std::numeric_limits<std::int32_t>::max()))
                   : 0;
    };
    std::sort(rows.begin(), rows.end(), [&](const ContainerView* one, const ContainerView* other) {
        if (key(one) != key(other)) return key(one) < key(other);
        return std::tie(one->profile.pod, one->profile.name, one->profile.id) <
               std::tie(other->profile.pod, other->profile.name, other->profile.id);
    });
    if (layout.reversed) std::reverse(rows.begin(), rows.end());
    return rows;
}

class Table {
public:
    explicit Table(std::size_t columns) : wide_(columns >= wide_columns), cells_(wide_ ? columns / 20 : 5) {
        const std::size_t fixed = 50 + 2 * cells_ + (wide_ ? 51 : 0);
        const std::size_t spare = std::max(columns, fixed + 8) - fixed;
        name_columns_ = wide_ ? spare / 2 : spare;
        image_columns_ = spare - name_columns_;
    }

    [[nodiscard]] Line heading() const {
        const Span blank{std::string(cells_, ' '), Tone::heading};
        return compose({"NEXT", "NAME", "CLASS", "MEMORY", "REQUEST", "CPU%", "CORES", "WEIGHT", "ASSURED", "PRIO",
                        "QUEUE", "IMAGE", "STALL%", "DISK/S"},
                       blank, blank, Tone::heading, Tone::heading);
    }

    [[nodiscard]] Line row(const ContainerView& one) const {
        const auto& [profile, container, treatment, standing] = one;
        const bool running = treatment.state == policy::State::running;
        const auto whole = [](policy::Count value) { return value ? std::to_string(*value) : "-"; };
        const char* service_class = profile.service_class == policy::Class::opportunistic ? "opport" : "guaran";
        const policy::Contention& contention = container.contention;
        policy::Real stall_percent;
        for (const auto& [resource, figure] : stall_figures)
            stall_percent = std::max(stall_percent, contention.*figure);
        auto disk_bytes_per_s = contention.disk_read_bytes_per_s;
        if (disk_bytes_per_s) *disk_bytes_per_s += contention.disk_write_bytes_per_s.value_or(0);
        constexpr std::array states{"", "capped", "frozen", "paused", "ending", "killed"};
        return compose(
            {whole(standing.victim_rank), one.title(),
             running ? service_class : states.at(static_cast<std::size_t>(treatment.state)),
             format_size(container.usage.memory_unreclaimable_bytes), format_size(profile.memory_request_bytes),
             decimal(container.usage.cpu_percent, 0),
             decimal(treatment.share.cores_entitled, treatment.share.cores_entitled < 100 ? 2 : 0),
             whole(profile.cpu_weight), decimal(treatment.share.cores_guaranteed, 2), std::to_string(profile.priority),
             profile.queue, profile.image, decimal(stall_percent, 0), format_size(disk_bytes_per_s)},
            bar(ratio(container.usage.memory_unreclaimable_bytes, profile.memory_request_bytes), cells_),
            bar(ratio(container.usage.cpu_percent, policy::Real(treatment.share.cores_entitled.value_or(0) * 100)),
                cells_),
            Tone::plain, running ? Tone::plain : Tone::danger);
    }

private:
    [[nodiscard]] Line compose(const std::array<std::string, 14>& text, const Span& memory_bar, const Span& cpu_bar,
                               Tone tone, Tone state_tone) const {
        Line line{{fmt::format("{:>4} {} ", text[0], fit(text[1], name_columns_)), tone},
                  {fmt::format("{:<6}", text[2]), state_tone},
                  {fmt::format(" {:>8} ", text[3]), tone},
                  memory_bar,
                  {fmt::format(" {:>8} {:>4} ", text[4], text[5]), tone},
                  cpu_bar,
                  {fmt::format(" {:>5} {:>6}", text[6], text[7]), tone}};
        if (wide_)
            line.push_back({fmt::format(" {:>7} {:>6} {:>9} {:>6} {} {}", text[8], text[12], text[13], text[9],
                                        fit(text[10], 17), fit(text[11], image_columns_)),
                            tone});
        return line;
    }

    bool wide_;
    std::size_t cells_;
    std::size_t name_columns_;
    std::size_t image_columns_;
};

}  // namespace

Lines lay_out_status(const View& view, Layout& layout) {
    const std::size_t rows_in_all = layout.rows.value_or(std::numeric_limits<std::int32_t>::max());
    Lines lines = lay_out_node(view, layout);
    if (!view.queues.empty()) {
        Lines queues = lay_out_queues(view, layout.columns);
        if (const auto most = std::max<std::size_t>(3, rows_in_all / 4); queues.size() > most) {
            const auto hidden = queues.size() - most + 1;
            queues.resize(most);
            queues.back() = {{fmt::format("and {} more; `cgwarden queues` shows them", hidden)}};
        }
        lines.insert(lines.end(), queues.begin(), queues.end());
    }

    Lines actions;
    const auto shown_actions = std::min({view.actions.size(), rows_in_all / 7, std::size_t{10}});
    if (shown_actions > 0) actions.push_back({{fit("LATEST ACTIONS (UTC)", layout.columns), Tone::heading}});
    for (auto index = view.actions.size() - shown_actions; index < view.actions.size(); ++index) {
        const std::string text = describe_action(view.actions[index]);
        actions.push_back({{layout.rows ? fit(text, layout.columns) : printable(text)}});
    }

    const Table table(layout.columns);
    lines.push_back(table.heading());
    const auto rows = select_rows(view, layout);
    std::size_t room = std::max(rows_in_all, lines.size() + actions.size() + 2) - lines.size() - actions.size();
    room = rows.size() > room ? room - 1 : rows.size();
    layout.first_row = std::min(layout.first_row, rows.size() - room);
    for (std::size_t index = 0; index < room; ++index) lines.push_back(table.row(*rows[layout.first_row + index]));
    if (room < rows.size())
        lines.push_back({{fmt::format("     {} to {} of {}, by {}", layout.first_row + 1, layout.first_row + room,
                                      rows.size(), name_of(layout.sort))}});
    if (rows.empty())
        lines.push_back({{layout.filter.empty() ? "     no containers" : "     no container fits the filter"}});
    lines.insert(lines.end(), actions.begin(), actions.end());
    return lines;
}

}  // namespace cgwarden
