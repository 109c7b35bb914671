// Services come before batch work wherever the two sit in the tree.
#include "scene.hpp"

#include "catch.hpp"

namespace cgwarden::policy {
namespace {

struct Slices : Scene {
    Slices() : Scene(8000) {
        snapshot.node.has_memory_low = true;
        for (const char* path : {"/system", "/work", "/work/ci"})
            snapshot.branches[path] = {.cpu_weight = {}, .holds_only_containers = true, .cpu_weight_managed = true};
        database = &service({.id = "db", .used_mib = 200, .request_mib = 1000, .parent = "/system"});
        (*this)["db"].usage.memory_usage_bytes = 500 * mebibyte;
    }

    void add_job(const std::string& id, const std::string& parent, double cpu_percent = 100) {
        batch({.id = id, .cpu_percent = cpu_percent, .parent = parent}).cpu_weight = lowest_weight;
    }

    /// All four cores are busy, and the database gets less than it wants.
    void crowd(double cpu_percent, double stall_percent) {
        (*this)["db"].usage.cpu_percent = cpu_percent;
        (*this)["db"].contention.cpu_stall_percent = stall_percent;
        snapshot.node.host_cores_used = 4;
    }

    Names throttled_in_a_streak() {
        for (std::int64_t sample = 0; sample < settings.max_cpu_overruns; ++sample)
            REQUIRE(step(Verb::throttle).empty());
        return step(Verb::throttle);
    }

    [[nodiscard]] Rank rank(const std::string& path) const {
        return history().ranks.contains(path) ? history().ranks.at(path) : Rank{};
    }
    [[nodiscard]] std::int64_t low_mib(const std::string& path) const { return rank(path).memory_low_bytes / mebibyte; }

    Profile* database = nullptr;
};

}  // namespace

TEST_CASE_METHOD(Slices, "a request is protected through its ancestors, from the first job until long after the last") {
    CHECK(step(Verb::rank).empty());
    add_job("job", "/work/ci");
    step();
    CHECK(low_mib("/system/db") == 1000);
    CHECK(low_mib("/system") == 1000);
    CHECK(low_mib("/work") == 0);
    CHECK(step(Verb::rank).empty());
    remove("job");
    step();
    CHECK(low_mib("/system") == 1000);
    step(Verb::rank, 600'000);
    CHECK(history().ranks.empty());
}

TEST_CASE_METHOD(Slices, "a slice that also holds batch work has no protection to spare for it") {
    add_job("job", "/system");
    step();
    CHECK(low_mib("/system/db") == 1000);
    CHECK(low_mib("/system") == 512);
    *(*this)["db"].usage.memory_usage_bytes += 3 * mebibyte;
    CHECK(step(Verb::rank).empty());
}

TEST_CASE_METHOD(Slices, "a memory.low that somebody chose stays, and is carried up") {
    database->memory_low_chosen_bytes = 300 * mebibyte;
    add_job("job", "/work");
    step();
    CHECK(low_mib("/system/db") == 0);
    CHECK(low_mib("/system") == 300);
}

TEST_CASE_METHOD(Slices, "with swap, what a service holds beyond its request is protected too") {
    snapshot.node.has_swap = true;
    use("db", 1500);
    add_job("job", "/work");
    step();
    CHECK(low_mib("/system/db") == 1532);
}

TEST_CASE_METHOD(Slices, "the highest branch that holds nothing but batch work yields") {
    add_job("job", "/work/ci");
    step();
    REQUIRE(rank("/work").yields);
    CHECK_FALSE(rank("/work/ci").yields);
    SECTION("until a service joins it") { service({.id = "web", .parent = "/work"}); }
    SECTION("or a stranger") { snapshot.branches["/work"].holds_only_containers = false; }
    step();
    CHECK_FALSE(rank("/work").yields);
    CHECK(rank("/work/ci").yields);
}

TEST_CASE_METHOD(Slices, "batch work that cannot be outranked is throttled in one step") {
    snapshot.branches["/work"].cpu_weight_managed = false;
    for (int index = 0; index < 8; ++index) add_job("job" + std::to_string(index), "/work", 25);
    crowd(200, 50);
    CHECK(throttled_in_a_streak().size() == 8);
    double cores = 0;
    for (const auto& [instance, hold] : history().holds) cores += hold.cpu_limit_cores;
    CHECK(cores < 0.2);
}

TEST_CASE_METHOD(Slices, "a service's wait for CPU is not put down to batch work that is not in its way") {
    add_job("job", "/work");
    snapshot.branches["/work"].cpu_weight_managed = false;
    crowd(100, 50);
    SECTION("its own quota") { (*this)["db"].cpu_quota_cores = 1; }
    SECTION("cores to spare") { snapshot.node.host_cores_used = 2; }
    SECTION("a job that yields already") { snapshot.branches["/work"].cpu_weight_managed = true; }
    SECTION("other cores") {
        (*this)["db"].contention.cpus = "0-1";
        (*this)["job"].contention.cpus = "2,3";
    }
    CHECK(throttled_in_a_streak().empty());
}

TEST_CASE_METHOD(Slices, "a sum of readings just over the host's cores is no over-allocation") {
    remove("db");
    add_job("job", "/work", 402);
    snapshot.node.host_cores_used = 4;
    CHECK(throttled_in_a_streak().empty());
}

TEST_CASE_METHOD(Slices, "a cpuset can be full on a host that is not") {
    add_job("job", "/work", 50);
    snapshot.branches["/work"].cpu_weight_managed = false;
    crowd(50, 50);
    snapshot.node.host_cores_used = 1;
    (*this)["db"].contention.cpus = (*this)["job"].contention.cpus = "3";
    CHECK(throttled_in_a_streak() == Names{"job"});
}

}  // namespace cgwarden::policy
