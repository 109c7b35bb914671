// The Prometheus text format.
#pragma once

#include "agent/metrics/scrape.hpp"

namespace cgwarden {

/// A figure in some small unit, such as nanoseconds for seconds.
struct Scaled {
    policy::Count amount;
    int decimals;
};

class Exposition {
public:
    explicit Exposition(std::string& out) : out_(out) {}

    /// Starts a family; its header is written with its first sample. A name that ends in _total is a counter.
    void family(std::string name, std::string help);

    /// `labels` and `more` are lists as `label` makes them. An unknown value gives no sample.
    void sample(std::string_view labels, Scaled value, std::string_view more = {});
    void sample(std::string_view labels, policy::Count value, std::string_view more = {}) {
        sample(labels, Scaled{value, 0}, more);
    }
    void sample(std::string_view labels, policy::Real value);
    void sample(std::string_view labels, std::int64_t value) { sample(labels, policy::Count(value)); }
    void sample(std::string_view labels, double value) { sample(labels, policy::Real(value)); }

    [[nodiscard]] const std::vector<MetricHelp>& families() const { return families_; }

private:
    void begin_sample(std::string_view labels, std::string_view more);

    std::string& out_;
    std::vector<MetricHelp> families_;
    bool has_header_ = false;
};

/// `,name="value"`
[[nodiscard]] std::string label(std::string_view name, std::string_view value);

}  // namespace cgwarden
