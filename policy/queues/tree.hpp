// The queue tree: its rules, and each queue's part of this node.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

namespace cgwarden::policy {

inline constexpr std::size_t max_queue_depth = 16;

/// In percent.
struct Capacities {
    double capacity = 0;
    double maximum = 100;
};

/// A queue as the operator wrote it.
struct QueueSpec {
    std::string name;
    /// By node label; the empty label is for nodes that have none.
    std::map<std::string, Capacities> capacities;
    std::optional<std::set<std::string>> labels;
    std::optional<bool> preemptable;
    std::optional<double> minimum_user_limit_percent;
    std::optional<double> user_limit_factor;
    std::vector<QueueSpec> children;
};

struct QueueColumn {
    Capacities of_parent;
    Capacities absolute;
};

struct Queue {
    std::string name;
    std::string path;
    std::size_t parent = 0;
    std::vector<std::size_t> children;
    std::set<std::string> labels;
    std::map<std::string, QueueColumn> columns;
    QueueColumn here;  ///< The column of this node's label.
    bool preemptable = true;
    double minimum_user_limit_percent = 100;
    std::optional<double> user_limit_factor;
};

struct QueueError : std::runtime_error {
    QueueError(std::string path, const std::string& rule)
        : std::runtime_error("queue " + path + ": " + rule), queue_path(std::move(path)) {}
    std::string queue_path;
};

class QueueTree {
public:
    QueueTree() = default;
    /// Throws QueueError.
    QueueTree(const std::vector<QueueSpec>& top_level, std::string node_label);

    /// The root first, and parents before their children. Empty when no queue is defined.
    [[nodiscard]] const std::vector<Queue>& all() const { return queues_; }
    [[nodiscard]] const std::string& node_label() const { return node_label_; }

    /// Takes `root.a.a1`, `a.a1`, or `a1` where no other leaf has that name.
    [[nodiscard]] std::optional<std::size_t> find_leaf(const std::string& name) const;

private:
    void add(const QueueSpec& spec, std::size_t parent, const std::set<std::string>& known_labels);
    void add_children(const std::vector<QueueSpec>& specs, std::size_t parent,
                      const std::set<std::string>& known_labels);
    void index_leaves();

    std::string node_label_;
    std::vector<Queue> queues_;
    std::unordered_map<std::string, std::size_t> leaves_;
};

}  // namespace cgwarden::policy
