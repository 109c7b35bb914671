// Tells when somebody else writes to the freezer of a frozen cgroup. Its value cannot show a second freeze.
#pragma once

#include "cgroup/mounts.hpp"

#include <map>

namespace cgwarden::cgroup {

class FreezeWatch {
public:
    /// Call after each write of one's own.
    void begin(const Address& group);
    void end(const Address& group);
    [[nodiscard]] bool was_written(const Address& group);

private:
    Fd events_;
    std::map<ino_t, int> watches_;
    std::map<int, bool> written_;
};

}  // namespace cgwarden::cgroup
