// Batch work is slowed on a disk for as long as that helps a service.
#include "scene.hpp"

#include "catch.hpp"

namespace cgwarden::policy {
namespace {

/// A disk of 100 MiB/s, with a database and a scan on it. The database suffers once the scan passes `harmless_mib`.
struct SharedDisk : Scene {
    SharedDisk() : Scene(8000) {
        service({"db", 100, {}, 20});
        batch({"scan", 100, {}, 10});
        pass(3);
        wanted_mib = 100;
    }

    [[nodiscard]] std::int64_t limit_mib() const {
        const auto& limits = history().disk_limits;
        return limits.empty() ? 1000 : limits.begin()->second.at("8:1").bytes_per_s / mebibyte;
    }

    /// Returns the seconds in which the database suffered from the scan.
    int pass(int seconds) {
        int harmed = 0;
        for (; seconds > 0; --seconds) {
            const auto mib = std::min(wanted_mib, limit_mib());
            const bool harms = mib > harmless_mib && scanned_disk == "sda";
            (*this)["scan"].contention = {
                {}, {}, 90, mib * mebibyte, 0, {{"8:1", scanned_disk, mib * mebibyte, 0, mib + small_reads}}, {}};
            const double stall_percent = static_cast<double>(operations) * (harms ? 0.5 : own_wait);
            (*this)["db"].contention = {{}, {}, stall_percent, 0, 0, {{"253:0", "sda", 0, 0, operations}}, {}};
            throttles += step(Verb::throttle).size();
            scanned_mib += mib;
            harmed += harms && operations > 0 ? 1 : 0;
        }
        return harmed;
    }

    std::string scanned_disk = "sda";
    std::int64_t wanted_mib = 0;
    std::int64_t small_reads = 0;
    std::int64_t harmless_mib = 90;
    std::int64_t operations = 100;
    double own_wait = 0.05;
    std::int64_t scanned_mib = 0;
    std::size_t throttles = 0;
};

}  // namespace

TEST_CASE_METHOD(SharedDisk, "a scan gets over half of what a service can spare, and seldom more") {
    harmless_mib = GENERATE(10, 30, 60, 90);
    CAPTURE(harmless_mib);
    CHECK(pass(600) < 24);
    CHECK(scanned_mib > 600 * harmless_mib * 3 / 5);
}

TEST_CASE_METHOD(SharedDisk, "the disk is given back when the service stops using it") {
    pass(5);
    REQUIRE(state_of("scan") == State::throttled);
    operations = 0;
    pass(2);
    CHECK(state_of("scan") == State::running);
}

TEST_CASE_METHOD(SharedDisk, "a trickle from a resting service does not keep the limit, however hard it was hit") {
    operations = 10;
    pass(1);
    operations = 200;
    pass(5);
    REQUIRE(state_of("scan") == State::throttled);
    operations = 20;
    pass(2);
    CHECK(state_of("scan") == State::running);
}

TEST_CASE_METHOD(SharedDisk, "raises that went too far do not delay the release when the service rests") {
    harmless_mib = 65;
    pass(120);
    REQUIRE(throttles >= 3);
    operations = 0;
    pass(3);
    CHECK(state_of("scan") == State::running);
}

TEST_CASE_METHOD(SharedDisk, "a cut between samples is not misled by a gap in a writer's bursts") {
    pass(20);
    const auto before_mib = limit_mib();
    (*this)["scan"].contention.disks = {{"8:1", "sda", 0, 30 * mebibyte, 500, 100 * mebibyte}};
    (*this)["db"].contention.io_stall_percent = 50;
    REQUIRE(step(Verb::throttle, 200, Trigger::watch).size() == 1);
    CHECK(limit_mib() == before_mib / 2);
}

TEST_CASE_METHOD(SharedDisk, "traffic that passes a volume and the disk under it counts once") {
    (*this)["scan"].contention.disks = {{"8:0", "sda", 100 * mebibyte, 0, 100}, {"9:0", "sda", 100 * mebibyte, 0, 100}};
    (*this)["db"].contention.io_stall_percent = 50;
    REQUIRE(step(Verb::throttle).size() == 2);
    CHECK(plan.actions[0].why.ends_with("moves 100 MiB/s on sda"));
}

TEST_CASE_METHOD(SharedDisk, "a burst of writes is judged by what the disk can do, not by what was queued") {
    const std::int64_t queued_mib = GENERATE(40, 200);
    (*this)["scan"].contention.disks = {{"8:1", "sda", 0, queued_mib * mebibyte, 500, 100 * mebibyte}};
    (*this)["db"].contention.io_stall_percent = 50;
    step();
    CHECK((limit_mib() == 8 || limit_mib() == 9));
}

TEST_CASE_METHOD(SharedDisk, "a job counts as throttled until its release has been carried out") {
    pass(5);
    refusing = {"scan"};
    operations = 0;
    pass(2);
    CHECK(history().disk_limits.empty());
    CHECK(state_of("scan") == State::throttled);
}

TEST_CASE_METHOD(SharedDisk, "a writer is never slowed so far that it could hold up a journal") {
    wanted_mib = 2;
    harmless_mib = 0;
    pass(1);
    REQUIRE(plan.actions.size() == 1);
    CHECK(plan.actions[0].disk_read_limit_bytes_per_s == mebibyte / 4);
    CHECK(plan.actions[0].disk_write_limit_bytes_per_s == 4 * mebibyte);
}

TEST_CASE_METHOD(SharedDisk, "a service that waits by its own doing costs batch work one brief trial") {
    harmless_mib = 1000;
    own_wait = 0.5;
    pass(300);
    CHECK(throttles == 1);
    CHECK(scanned_mib >= 29'700);
}

TEST_CASE_METHOD(SharedDisk, "a trial that only seems to help at first ends as soon") {
    wanted_mib = GENERATE(2, 100);
    small_reads = 60;
    harmless_mib = 1000;
    own_wait = 0.9;
    pass(1);
    REQUIRE(state_of("scan") == State::throttled);
    own_wait = 0.5;
    pass(5);
    CHECK(state_of("scan") == State::running);
    pass(100);
    CHECK(throttles <= 2);
}

TEST_CASE_METHOD(SharedDisk, "a slow operation now and then costs batch work nothing") {
    harmless_mib = 1000;
    for (int second = 0; second < 60; ++second) {
        own_wait = second % 2 == 0 ? 0.05 : 0.15;
        pass(1);
    }
    CHECK(throttles == 0);
}

TEST_CASE_METHOD(SharedDisk, "some waits cost batch work nothing") {
    SECTION("more operations, each as quick as ever") {
        harmless_mib = 1000;
        operations = 1500;
    }
    SECTION("a load of its own that dwarfs the batch work's") {
        wanted_mib = 5;
        harmless_mib = 0;
        operations = 1500;
    }
    SECTION("another disk") {
        scanned_disk = "sdb";
        own_wait = 0.5;
    }
    pass(30);
    CHECK(throttles == 0);
}

TEST_CASE_METHOD(SharedDisk, "a cut that is not carried out is said once") {
    refusing = {"scan"};
    harmless_mib = 0;
    pass(30);
    CHECK(throttles == 1);
    CHECK(state_of("scan") == State::running);
}

}  // namespace cgwarden::policy
