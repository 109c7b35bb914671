#include "cgroup/freeze_watch.hpp"

#include "cgroup/knobs.hpp"

#include <fmt/format.h>
#include <sys/inotify.h>

namespace cgwarden::cgroup {

void FreezeWatch::begin(const Address& group) {
    end(group);
    if (!events_) events_ = Fd(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    const KnobDirectory freezer = open_freezer(group);
    const auto path = fmt::format("/proc/self/fd/{}/{}", freezer.directory.get(), freeze_file(freezer.version));
    const int watch = ::inotify_add_watch(events_.get(), path.c_str(), IN_MODIFY);
    if (watch >= 0) written_[watches_[group.inode] = watch] = false;
}

void FreezeWatch::end(const Address& group) {
    const auto watch = watches_.extract(group.inode);
    if (!watch) return;
    ::inotify_rm_watch(events_.get(), watch.mapped());
    written_.erase(watch.mapped());
}

bool FreezeWatch::was_written(const Address& group) {
    const auto watch = watches_.find(group.inode);
    if (watch == watches_.end()) return false;
    // Events on a file carry no name, so each read takes exactly one.
    for (inotify_event event{}; ::read(events_.get(), &event, sizeof event) > 0;) {
        if (const auto entry = written_.find(event.wd); entry != written_.end() && (event.mask & IN_MODIFY) != 0)
            entry->second = true;
    }
    return written_[watch->second];
}

}  // namespace cgwarden::cgroup
