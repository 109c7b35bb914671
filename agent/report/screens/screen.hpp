// Lays a view out as lines of text, for `status`, `top`, `queues` and `explain`.
#pragma once

#include "agent/report/screens/view.hpp"

namespace cgwarden {

enum class Tone { plain, heading, good, warning, danger };

/// Its text is safe to print.
struct Span {
    std::string text;
    Tone tone = Tone::plain;
};
using Line = std::vector<Span>;
using Lines = std::vector<Line>;

enum class SortKey { memory, cpu, name, next };
constexpr auto names_of(SortKey) { return std::array{"memory", "cpu", "name", "next"}; }

struct Layout {
    std::size_t columns = 80;
    std::optional<std::size_t> rows = {};  ///< Empty for as many as it takes.
    SortKey sort = SortKey::memory;
    bool reversed = false;
    std::string filter = {};
    std::size_t first_row = 0;  ///< Pulled back if it is past the end.
    bool standalone = false;
};

[[nodiscard]] Lines lay_out_status(const View& view, Layout& layout);
[[nodiscard]] Lines lay_out_queues(const View& view, std::size_t columns);
[[nodiscard]] std::string lay_out_explanation(const View& view);

[[nodiscard]] std::string as_plain_text(const Lines& lines);

/// `part` of `cells` filled, with a tick at `mark`; a part above 1 ends in a plus.
[[nodiscard]] Span bar(policy::Real part, std::size_t cells, policy::Real mark = {});
[[nodiscard]] std::string describe_action(const ActionRecord& record);

}  // namespace cgwarden
