// Which block devices compete for the same hardware.
#pragma once

#include <string>

namespace cgwarden::cgroup {

/// Takes "major:minor", and returns a name such as "sda" that is the same for all devices joined by partitions, LVM
/// or md: the first of the disks at the bottom. A device that the kernel does not list keeps its numbers.
[[nodiscard]] std::string disk_under(const std::string& device, const std::string& sys_root = "/sys");

}  // namespace cgwarden::cgroup
