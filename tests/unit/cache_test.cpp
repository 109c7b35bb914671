// A service's page cache is lent to batch work until the service misses it.
#include "policy/cache.hpp"

#include "scene.hpp"

#include "catch.hpp"

namespace cgwarden::policy {
namespace {

/// A host of 2,000 MiB on which a job can grow only at the cost of a database's 800 MiB of cache.
struct Squeeze : Scene {
    explicit Squeeze(Count request_mib = 1000) : Scene(2000) {
        service({"db", 200, request_mib, 20});
        batch({"job", job_mib, {}, 50});
        (*this)["db"].contention.io_stall_percent = 5;
        publish();
        step();
    }

    void publish() {
        use("job", job_mib);
        host(2000, 200 + job_mib);
        Usage& usage = (*this)["db"].usage;
        usage.memory_cache_bytes = cache_mib * mebibyte;
        usage.memory_usage_bytes = (200 + cache_mib) * mebibyte;
        usage.memory_refault_bytes = refault_mib * mebibyte;
    }

    /// One second, in which the job grows unless it is held.
    Names grow(std::int64_t mib, bool is_missed) {
        if (!history().tests_until_ms.contains((*this)["job"].instance)) {
            job_mib += mib;
            cache_mib = std::max<std::int64_t>(0, cache_mib - mib);
        }
        if (is_missed && cache_mib < 800) ++refault_mib;
        publish();
        return step();
    }

    [[nodiscard]] std::int64_t in_use_mib() { return weigh_cache((*this)["db"], history()).in_use_bytes / mebibyte; }

    std::int64_t job_mib = 950;
    std::int64_t cache_mib = 800;
    std::int64_t refault_mib = 0;
};

}  // namespace

TEST_CASE("a leak is ended while the cache that a service misses is nearly whole") {
    Squeeze scene(GENERATE(Count(1000), Count{}));
    Names victims;
    for (int second = 0; second < 10 && victims.empty(); ++second) victims = scene.grow(15, true);
    CHECK(victims == Names{"job"});
    CHECK(scene.cache_mib >= 760);
}

TEST_CASE("cache that is not missed is all lent, with a short wait after each slice") {
    Squeeze scene;
    int seconds = 0;
    for (; scene.cache_mib > 200; ++seconds) REQUIRE(scene.grow(100, false).empty());
    CHECK(seconds > 6);
    CHECK(seconds < 30);
    CHECK(scene.in_use_mib() == 0);
    for (int second = 0; second < 4; ++second) scene.grow(0, false);
    CHECK(scene.state_of("job") == State::running);
}

TEST_CASE("on a filling host a slice is taken ahead of the kernel, for each slice that the job grows") {
    Squeeze scene;
    scene["db"].usage.memory_low_breaches = 0;
    scene.step();
    const auto trims_after_growing = [&](std::int64_t mib) {
        for (int second = 0; second < 3; ++second) scene.step();
        scene.job_mib += mib;
        scene.publish();
        return scene.step(Verb::trim);
    };
    REQUIRE(trims_after_growing(20) == Names{"db"});
    CHECK(scene.plan.actions.back().memory_gain_bytes == 16 * mebibyte);
    CHECK(scene.state_of("job") == State::throttled);
    CHECK(trims_after_growing(10).empty());
    scene.refusing = {"db"};
    CHECK(trims_after_growing(10) == Names{"db"});
    CHECK(trims_after_growing(20).empty());
}

TEST_CASE("a job that creeps on while it is held stays held from one slice to the next") {
    Squeeze scene;
    scene["db"].usage.memory_low_breaches = 0;
    std::size_t trims = 0;
    for (int second = 0; second < 9; ++second) {
        scene.job_mib += 8;
        scene.publish();
        trims += scene.step(Verb::trim).size();
        if (trims > 0) CHECK(scene.state_of("job") == State::throttled);
    }
    CHECK(trims == 3);
}

TEST_CASE("a service whose data never fitted has no claim beyond its request") {
    Squeeze scene(500);
    for (int second = 0; second < 120; ++second) {
        ++scene.refault_mib;
        scene.grow(0, false);
    }
    for (int second = 0; second < 4; ++second) REQUIRE(scene.grow(50, true).empty());
    CHECK(scene.in_use_mib() == 300);
}

TEST_CASE("cache that gives way to the service's own growth is nobody's fault") {
    Squeeze scene;
    scene.cache_mib = 700;
    scene.refault_mib = 50;
    scene.publish();
    scene.use("db", 300);
    scene["db"].usage.memory_usage_bytes = 1000 * mebibyte;
    CHECK(scene.step(Verb::throttle).empty());
    CHECK(scene.in_use_mib() == 0);
}

TEST_CASE("the cache of a service that has gone idle is free again") {
    Squeeze scene;
    scene.grow(15, true);
    REQUIRE(scene.in_use_mib() > 700);
    scene["db"].usage.cpu_percent = 0;
    for (int second = 0; second < 90; ++second) scene.step();
    CHECK(scene.in_use_mib() == 0);
}

TEST_CASE("once the kernel takes protected cache, batch work's cache is kept to half for a while") {
    Squeeze scene;
    scene["db"].usage.memory_low_breaches = 7;
    scene["job"].usage.memory_cache_bytes = 400 * mebibyte;
    CHECK(scene.step(Verb::trim).empty());
    scene["db"].usage.memory_low_breaches = 8;
    REQUIRE(scene.step(Verb::trim) == Names{"job"});
    CHECK(scene.plan.actions.back().memory_gain_bytes == 250 * mebibyte);
    scene["job"].usage.memory_cache_bytes = 190 * mebibyte;
    CHECK(scene.step(Verb::trim).empty());
    scene["job"].usage.memory_cache_bytes = 300 * mebibyte;
    CHECK(scene.step(Verb::trim) == Names{"job"});
    CHECK(scene.step(Verb::trim, 600'000).empty());
}

TEST_CASE("cache under memory.min is not available") {
    Scene scene(2000);
    scene.batch({"job", 1000});
    scene.host(2000, 1200);
    CHECK(scene.step().empty());
    scene.snapshot.node.host_memory_pinned_bytes = 750 * mebibyte;
    CHECK(scene.step() == Names{"job"});
}

TEST_CASE("a job that hides its growth in swap is still the cause") {
    Scene scene(1000);
    scene.batch({"swapper", 300, 400});
    scene.batch({"bystander", 400, 100});
    scene.service({"db", 200});
    scene.step();
    scene["swapper"].usage.memory_swap_bytes = 500 * mebibyte;
    scene.use("db", 260);
    CHECK(scene.step() == Names{"swapper"});
}

}  // namespace cgwarden::policy
