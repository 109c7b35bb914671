#include "cgroup/knobs.hpp"
#include "cgroup/patterns.hpp"

#include "catch.hpp"

namespace cgwarden::cgroup {

TEST_CASE("a device's limit is found among other devices'") {
    const std::string v2 = "8:16 rbps=7 wbps=max riops=max wiops=max\n8:1 rbps=max wbps=9 riops=5 wiops=max\n";
    CHECK(parse_device_limit(v2, "8:1", " wbps=") == 9);
    CHECK_FALSE(parse_device_limit(v2, "8:1", " rbps="));
    CHECK_FALSE(parse_device_limit(v2, "8:2", " rbps="));
    CHECK(parse_device_limit("8:16 7\n8:1 9\n", "8:1", " ") == 9);
}

TEST_CASE("the host's CPU times count waiting for a disk as idle, and a guest's time once") {
    const auto times = parse_cpu_times("cpu  100 10 50 800 20 3 7 10 40 0\ncpu0 1 1 1 1 1 1 1 1 1 1\n");
    REQUIRE(times);
    CHECK(times->all() == 1000);
    CHECK(times->idle == 820);
    CHECK(times->stolen == 10);
}

TEST_CASE("containers are recognised by their paths") {
    const std::string hash(64, 'a');
    const std::string pod = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1_2.slice";
    const std::string step = "q7m2x9k4w1z8r5t3v6y0b1n2c";
    const std::vector<std::tuple<std::string, std::string, std::string>> cases{
        {"/system.slice/system.slice:docker:" + step, "buildkit", "buildkit-q7m2x9k4w1z8"},
        {"/docker/buildkit/" + step, "buildkit", "buildkit-q7m2x9k4w1z8"},
        {"/buildkit/" + step, "buildkit", "buildkit-q7m2x9k4w1z8"},
        {"/ecs/ab12/ab12-345", "containerd", "ab12-345"},
        {"/default/cache", "containerd", "cache"},
        {"/system/apid", "containerd", "apid"},
        {"/podruntime/kubelet", "containerd", "kubelet"},
        {pod + "/cri-containerd-" + hash, "containerd", hash},
        {"/system.slice/singularity-5151.scope", "apptainer", "singularity-5151"},
        {"/apptainer/5151", "apptainer", "apptainer-5151"},
        {"/htcondor/condor_var_lib_condor_execute_slot1_2@n1", "htcondor", "slot1_2@n1"},
        {"/system.slice/htcondor/_condor_slot1_11@n1.slice", "htcondor", "slot1_11@n1"},
        {"/machine.slice/777", "openvz", "777"},
        {"/qemu.slice/205.scope", "qemu", "205"},
        {"/machine.slice/machine-qemu\\x2d3\\x2dmail\\x2d2.scope", "qemu", "mail-2"},
        {"/machine/qemu-3-mail.libvirt-qemu", "qemu", "mail"},
        {"/machine.slice/machine-lxc\\x2d5151\\x2dshop.scope", "lxc", "shop"},
        {"/system.slice/docker-" + hash + ".scope", "docker", hash},
        {"/docker/" + hash, "docker", hash},
        {"/custom.slice/docker-" + hash + ".scope", "docker", hash},
        {"/machine.slice/libpod-" + hash + ".scope", "podman", hash},
        {"/libpod_parent/libpod-" + hash, "podman", hash},
        {"/system.slice/web.service/libpod-payload-" + hash, "podman", hash},
        {pod + "/cri-containerd-" + hash + ".scope", "containerd", hash},
        {"/kubepods/besteffort/pod1-2/" + hash, "containerd", hash},
        {"/system.slice/containerd.service/kubepods-besteffort-pod1.slice:cri-containerd:" + hash, "containerd", hash},
        {"/default/" + hash, "containerd", hash},
        {pod + "/crio-" + hash + ".scope", "cri-o", hash},
        {"/kubepods/pod1/crio-" + hash, "cri-o", hash},
        {"/lxc.payload.web", "lxc", "web"},
        {"/lxc/101", "lxc", "101"},
        {"/machine.slice/systemd-nspawn@my\\x2dbox.service", "nspawn", "my-box"},
        {"/machine.slice/machine-box.scope", "nspawn", "box"},
        {"/nomad.slice/share.slice/1f.web.scope", "nomad", "1f.web"},
        {"/nomad.slice/1f.web.scope", "nomad", "1f.web"},
        {"/nomad/1f.web", "nomad", "1f.web"},
        {"/system.slice/n1_slurmstepd.scope/job_7", "slurm", "job_7"},
        {"/system.slice/slurmstepd.scope/s5K1KKYAYG5D00", "slurm", "s5K1KKYAYG5D00"},
        {"/slurm_n1/uid_1000/job_7", "slurm", "job_7"},
        {"/hadoop-yarn/container_1_0001_01_000002", "yarn", "container_1_0001_01_000002"},
        {"/garden/handle", "garden", "handle"},
        {"/system.slice/garden.service/garden-tag/good/handle", "garden", "handle"},
    };
    for (const auto& [path, runtime, name] : cases) {
        INFO(path);
        const Match match = recognise(path);
        CHECK(match.role == Role::container);
        CHECK(name_of(match.runtime) == runtime);
        CHECK((match.name.empty() ? match.id : match.name) == name);
    }
    for (const std::string& path : std::vector<std::string>{pod,
                                                            "/docker",
                                                            "/system.slice/docker.service",
                                                            "/system.slice/docker-abc.scope",
                                                            "/user.slice/session-1.scope",
                                                            "/machine.slice/libpod-conmon-" + hash + ".scope",
                                                            "/libpod_parent/conmon",
                                                            "/libpod_parent/" + hash,
                                                            pod + "/crio-conmon-" + hash,
                                                            "/lxc.monitor.web",
                                                            "/lxc.pivot",
                                                            "/nomad.slice/share.slice",
                                                            "/docker/buildkit",
                                                            "/ecs/ab12",
                                                            "/system.slice/singularity-x.scope",
                                                            "/machine.slice/machine-libpod_pod_1.slice",
                                                            "/system.slice/slurmstepd.scope/system",
                                                            "/garden/good",
                                                            "/garden/bad",
                                                            "/system.slice/garden-shed.service/worker"}) {
        INFO(path);
        CHECK(recognise(path).role != Role::container);
    }
    const std::string uid(32, 'c');
    for (const std::string& path :
         {"/kubepods/besteffort/pod" + uid + "/" + hash, "/kubepods.slice/kubepods-pod" + uid + ".slice/crio-" + hash})
        CHECK(recognise(path).in_static_pod);
    CHECK_FALSE(recognise("/kubepods/besteffort/podcccccccc-cccc-cccc-cccc-cccccccccccc/" + hash).in_static_pod);
    CHECK(recognise(pod + "/crio-" + hash).qos == Qos::burstable);
    CHECK(recognise("/kubepods/besteffort/pod1/" + hash).qos == Qos::besteffort);
    CHECK(recognise("/kubepods.slice/kubepods-pod1.slice/crio-" + hash).qos == Qos::guaranteed);
    CHECK(
        recognise("/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-" + hash + ".scope").rootless_user ==
        1000U);
}

TEST_CASE("unreclaimable memory counts each page once, and no cache") {
    // 100 anonymous, of which 30 locked and 20 lazily freed; 40 shared; 5 of locked file pages.
    const auto stat = parse_memory_stat(
        "anon 100\nfile 900\nkernel 60\nsock 3\nshmem 40\ninactive_anon 50\nactive_anon 40\n"
        "inactive_file 500\nactive_file 375\nunevictable 35\nslab_reclaimable 50\nnew_key 7\n",
        Version::v2);
    CHECK(stat.unreclaimable_bytes == 50 + 40 + 35 + 10 + 3);
    CHECK(parse_memory_stat("anon 9\nfile 0\nactive_anon 0\ninactive_anon 0\n", Version::v2).unreclaimable_bytes == 9);
    CHECK(parse_memory_stat("rss 1\nshmem 1\ntotal_rss 70\ntotal_shmem 5\n", Version::v1).unreclaimable_bytes == 75);
}

TEST_CASE("empty, cut-off and strange kernel files are unknown, never zero") {
    for (const char* text : {"", "\n", "max\n", "-1\n", "12x\n", "99999999999999999999\n"})
        CHECK_FALSE(parse_number(text));
    for (const char* text : {"9223372036854771712\n", "9223372036854775807\n"}) CHECK_FALSE(parse_limit(text));
    for (const char* text : {"", "anon", "anon 12", "anon \n", "file 3\n"})
        CHECK_FALSE(parse_memory_stat(text, Version::v2).unreclaimable_bytes);
    CHECK_FALSE(parse_cpu_stat("usage_usec 12").usage_us);
    CHECK(parse_cpu_max("max 0\n").period_us == 100'000);
    CHECK(parse_cpu_max("50000 200000\n").cores() == 0.25);
    CHECK(parse_pids("0\n12\n-1\n99999999999\n34") == std::vector<pid_t>{12});
}

TEST_CASE("proc and I/O formats") {
    CHECK(parse_start_ticks("7 (a) b (c) S 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 4242 20 21\n") == 4242);
    CHECK(parse_pressure("some avg10=0.00 avg60=0.00 avg300=0.00 total=12\nfull avg10=0.00 total=3\n").full_us == 3);
    std::vector<DeviceIo> devices;
    parse_io_stat("8:0 rbytes=1 wbytes=2 rios=3 wios=4 dbytes=5\n7:0 \n", devices);
    parse_blkio("8:16 Read 9\n8:16 Total 9\n8:32 Read 0\nTotal 9\n", &DeviceIo::read_bytes, &DeviceIo::written_bytes,
                devices);
    REQUIRE(devices.size() == 2);
    CHECK((devices[0].writes == 4 && devices[1].device == "8:16" && devices[1].read_bytes == 9));
    const auto work = parse_block_stat("     1 2 3 4 5 6     7 8 9 10 11\n").value_or(DeviceWork{});
    CHECK((work.bytes == 5120 && work.busy_ms == 10));
    CHECK_FALSE(parse_block_stat("1 2 3 4\n"));
    const auto interfaces =
        parse_net_dev("Inter-| Receive\n face |bytes\n  eth0:1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n");
    REQUIRE(interfaces.size() == 1);
    CHECK(
        (interfaces[0].name == "eth0" && interfaces[0].received.dropped == 4 && interfaces[0].transmitted.bytes == 9));
}

TEST_CASE("io.stat with idle devices in front of a busy one, and with removed ones") {
    std::vector<DeviceIo> devices;
    parse_io_stat(
        "7:1 7:0 8:0 rbytes=70 wbytes=0 rios=7 wios=0\n(unknown) rbytes=1 wbytes=2\n(unknown) rbytes=3 wbytes=4\n",
        devices);
    REQUIRE(devices.size() == 2);
    CHECK((devices[0].device == "8:0" && devices[0].read_bytes == 70 && devices[0].reads == 7));
    CHECK((devices[1].device == "(unknown)" && devices[1].read_bytes == 4 && devices[1].written_bytes == 6));
}

TEST_CASE("the huge page pool is left out on kernels with no Hugetlb line") {
    const std::string old = "MemTotal: 10240 kB\nHugePages_Total: 3\nHugepagesize: 2048 kB\n";
    CHECK(parse_meminfo(old).total_bytes == 4096 * 1024);
    CHECK(parse_meminfo(old + "Hugetlb: 8192 kB\n").total_bytes == 2048 * 1024);
}

TEST_CASE("every weight survives the trip through v1's shares") {
    bool all_survive = true;
    for (std::int64_t weight = 1; weight <= 10'000; ++weight)
        all_survive = all_survive && from_kernel_weight(to_kernel_weight(weight, Version::v1), Version::v1) == weight;
    CHECK(all_survive);
    CHECK(to_kernel_weight(200, Version::v1) == 2048);
    CHECK(to_kernel_weight(1, Version::v1) == 2);
}

TEST_CASE("only a unit directly under slices is systemd's") {
    CHECK(system_unit_of("/a.slice/a-b.slice/docker-1.scope") == "docker-1.scope");
    CHECK_FALSE(system_unit_of("/user.slice/user@1000.service/user.slice/libpod-1.scope"));
    CHECK_FALSE(system_unit_of("/docker/1"));
    CHECK(service_or_scope_in("/a.slice/b.service/c.slice/d.service") == "/a.slice/b.service");
    CHECK(service_or_scope_in("/a.slice/b").empty());
    CHECK(recognise("/a.slice/b.service").role == Role::service);
}

}  // namespace cgwarden::cgroup
