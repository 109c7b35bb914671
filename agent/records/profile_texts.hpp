// Text made from each container's profile, which is formatted again only when the profile has been replaced.
#pragma once

#include "policy/snapshot.hpp"

namespace cgwarden {

class ProfileTexts {
public:
    void resize(std::size_t containers) { slots_.resize(containers); }

    /// Valid until the next `resize`.
    const std::string& at(std::size_t slot, const std::shared_ptr<const policy::Profile>& profile, const auto& format) {
        Slot& known = slots_[slot];
        if (known.profile.lock() != profile) {
            known = {profile, format(*profile)};
            known.text.shrink_to_fit();
        }
        return known.text;
    }

private:
    struct Slot {
        std::weak_ptr<const policy::Profile> profile;
        std::string text;
    };
    std::vector<Slot> slots_;
};

}  // namespace cgwarden
