#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/memory.hpp"
#include "scene.hpp"

#include "catch.hpp"

namespace cgwarden::policy {

TEST_CASE("victims go by priority, then by how far over their request, then newest first") {
    Scene scene(1000);
    scene.batch({"old", 50, 100});
    scene.batch({"hog", 90, 10});
    scene.batch({"piglet", 30, 10});
    scene.batch({"new", 50, 100});
    scene.batch({.id = "low", .used_mib = 5, .request_mib = 100, .priority = -1});
    Names order;
    for (const Candidate& one : line_up_for_memory(scene.snapshot, {})) order.push_back(one.container->profile->id);
    CHECK(order == Names{"low", "hog", "piglet", "new", "old"});
}

TEST_CASE("never more is reclaimed than the limits overshoot") {
    Scene scene(1000);
    scene.settings.preemption.memory = 0.5;
    scene.service({.id = "db", .used_mib = 700, .limit_mib = 750});
    for (const char* id : {"a", "b", "c"})
        scene.batch({.id = id, .used_mib = 100, .request_mib = 100, .limit_mib = 100});
    CHECK(scene.step() == Names{"c"});
    CHECK(reclaim_memory_bytes(scene.plan.load) == 500 * mebibyte);
}

TEST_CASE("use outside containers counts on the host's gauge") {
    Scene scene(1000);
    scene.batch({.id = "job", .used_mib = 100, .limit_mib = 200});
    scene.host(1000, 940);
    CHECK(scene.step().empty());
    scene.host(1000, 960);
    CHECK(scene.step() == Names{"job"});
}

TEST_CASE("a dying victim is credited while its memory falls, but not for ever") {
    Scene scene(1000);
    scene.service({"db", 500});
    scene.batch({"small", 60, 100});
    scene.batch({"hog", 440, 100});
    REQUIRE(scene.step() == Names{"hog"});
    for (const std::int64_t mib : {430, 420, 410}) {
        scene.use("hog", mib);
        CHECK(scene.step().empty());
    }
    CHECK(scene.step(Verb::kill, 2000) == Names{"hog"});
    CHECK(scene.step(Verb::terminate, dying_bound_ms - 1).empty());
    CHECK(scene.step(Verb::terminate, 1) == Names{"small"});
    CHECK(scene.plan.actions.front().why == "it is still there after an earlier kill");
}

TEST_CASE("the host's figure may trail a victim that has gone") {
    Scene scene(1000);
    scene.batch({"small", 30, 100});
    scene.batch({"hog", 400, 100});
    scene.host(1000, 960);
    REQUIRE(scene.step() == Names{"hog"});
    scene.remove("hog");
    CHECK(scene.step(Verb::terminate, 10, Trigger::watch).empty());
    SECTION("for ten seconds") {
        CHECK(scene.step(Verb::terminate, dying_bound_ms - 1).empty());
        CHECK(scene.step() == Names{"small"});
    }
    SECTION("and not past the hard line") {
        scene.host(1000, 985);
        CHECK(scene.step(Verb::terminate, 1, Trigger::watch) == Names{"small"});
    }
}

TEST_CASE("a victim whose shared memory has stopped growing is still credited") {
    Scene scene(100);
    scene.batch({"small", 20, 100});
    scene.batch({"hog", 80});
    Usage& usage = scene["hog"].usage;
    usage.memory_shared_bytes = usage.memory_shared_growth_bytes = 80 * mebibyte;
    REQUIRE(scene.step() == Names{"hog"});
    usage.memory_shared_growth_bytes = 0;
    CHECK(scene.step().empty());
}

TEST_CASE("unknown figures are neither zero nor a crash") {
    Scene scene(100);
    scene.batch({"known", 99});
    scene.batch({"just arrived"});
    scene["just arrived"].usage = {};
    CHECK(scene.step() == Names{"known"});
    CHECK_FALSE(scene.shares().back().vcores_used);
}

TEST_CASE("a container whose lookup is pending is no victim, and buys the others time") {
    Scene scene(1000);
    scene.batch({"bystander", 100, 200});
    Profile& unknown = scene.batch({"unknown", 860});
    unknown.certainty = Certainty::pending;
    CHECK(scene.step().empty());
    SECTION("until it is known") {
        unknown.certainty = Certainty::settled;
        CHECK(scene.step() == Names{"unknown"});
    }
    SECTION("or half the headroom is gone") {
        scene.use("unknown", 880);
        CHECK(scene.step() == Names{"bystander"});
    }
    SECTION("or its runtime has failed to answer") {
        unknown.certainty = Certainty::unanswered;
        CHECK(scene.step() == Names{"bystander"});
    }
}

TEST_CASE("no_victim is said once for each shortage") {
    Scene scene(100);
    scene.service({"db", 99});
    CHECK(scene.step(Verb::no_victim).size() == 1);
    CHECK(scene.step(Verb::no_victim).empty());
    CHECK(scene.plan.alert.levels.empty());
    scene.use("db", 10);
    scene.step();
    scene.use("db", 99);
    CHECK(scene.step(Verb::no_victim).size() == 1);
}

TEST_CASE("only samples above the threshold advance the streak") {
    Scene scene(1000, 1);
    scene.service({.id = "db", .cpu_percent = 96});
    scene.step();
    scene.step(Verb::throttle, 1, Trigger::watch);
    scene.step();
    CHECK(scene.history().cpu_streak == 2);
    scene.step(Verb::throttle, 60'000, Trigger::resume);
    CHECK(scene.history().cpu_streak == 1);
    scene["db"].usage.cpu_percent = 95;
    scene.step();
    CHECK(scene.history().cpu_streak == 0);
}

TEST_CASE("weights are linear, and siblings scale down together") {
    ShareSettings settings;
    CHECK(weight_for(cores_entitled(32 * gibibyte, settings), 8) == 800);
    CHECK(weight_for(cores_entitled(1, settings), 8) == 3);
    CHECK(weight_for(128, 256) == 5000);
    settings.max_memory_bytes = 8 * gibibyte;
    CHECK(cores_entitled(32 * gibibyte, settings) == 2);
}

namespace {

Scene random_scene(Dice& dice) {
    Scene scene(dice.between(200, 2000));
    scene.settings.max_cpu_overruns = dice.between(0, 2);
    scene.settings.cpu_action = static_cast<CpuAction>(dice.between(0, 2));
    for (auto count = dice.between(1, 20); count > 0; --count) {
        const auto used_mib = dice.between(1, 200);
        Profile& profile =
            scene.add(dice.one_in(3) ? Class::guaranteed : Class::opportunistic,
                      {std::to_string(count), used_mib, dice.between(1, 4000), static_cast<double>(dice.between(0, 80)),
                       dice.between(0, 2), used_mib + dice.between(0, 100)});
        profile.holds_agent = dice.one_in(15);
    }
    return scene;
}

double total_gain(const Candidates& candidates) {
    double gain = 0;
    for (const Candidate& candidate : candidates) gain += candidate.gain;
    return gain;
}

}  // namespace

TEST_CASE("property: a guaranteed container, or the agent's own, is never a victim") {
    std::size_t actions = 0;
    for (unsigned seed = 0; seed < 300; ++seed) {
        Dice dice(seed);
        Scene scene = random_scene(dice);
        for (int sample = 0; sample < 12; ++sample) {
            scene.step(Verb::terminate, 3000);
            actions += scene.plan.actions.size();
            INFO("seed " << seed);
            REQUIRE(std::ranges::all_of(scene.plan.actions, [](const Action& action) {
                return !action.profile ||
                       (action.profile->service_class == Class::opportunistic && !action.profile->holds_agent);
            }));
        }
    }
    CHECK(actions > 1000);
}

TEST_CASE("property: no victim could be spared, and the need is met if it can be") {
    std::size_t all_victims = 0;
    for (unsigned seed = 0; seed < 1000; ++seed) {
        INFO("seed " << seed);
        Dice dice(seed);
        const Scene scene = random_scene(dice);
        const Load load = measure_load(scene.snapshot, scene.settings, {});
        const auto need =
            static_cast<double>(std::min(load.memory[node_gauge].excess_bytes, load.memory[node_gauge].surplus_bytes));
        const auto shortages =
            find_shortages(measure_spare(scene.snapshot, {}, load), scene.snapshot, scene.settings, {}, load);
        const Candidates victims = shortages.empty() ? Candidates{} : shortages.front().victims;
        for (const Candidate& victim : victims) REQUIRE(total_gain(victims) - victim.gain < need);
        REQUIRE((total_gain(victims) >= need) == (total_gain(line_up_for_memory(scene.snapshot, {})) >= need));
        all_victims += victims.size();
    }
    CHECK(all_victims > 1000);
}

TEST_CASE("property: a node that is not over-allocated loses nobody") {
    for (unsigned seed = 0; seed < 300; ++seed) {
        INFO("seed " << seed);
        Dice dice(seed);
        Scene scene = random_scene(dice);
        scene.settings.preemption = {0.2, 0.2};
        Node& node = scene.snapshot.node;
        node.memory_capacity_bytes = 0;
        node.vcores = 0.001;
        for (const Container& container : scene.snapshot.containers) {
            node.memory_capacity_bytes += *container.profile->memory_limit_bytes;
            node.vcores += cores_entitled(*container.profile->memory_request_bytes, {});
        }
        for (int sample = 0; sample < 6; ++sample) {
            scene.step();
            REQUIRE(scene.plan.actions.empty());
        }
    }
}

TEST_CASE("property: under steady load, holds settle and every job keeps some CPU") {
    for (unsigned seed = 0; seed < 200; ++seed) {
        INFO("seed " << seed);
        Dice dice(seed);
        Scene scene(1'000'000);
        scene.settings.cpu_action = dice.one_in(2) ? CpuAction::throttle : CpuAction::freeze;
        scene.service({"db", 1, 65536, static_cast<double>(dice.between(0, 280))});
        for (auto count = dice.between(1, 6); count > 0; --count)
            scene.batch({std::to_string(count), 1, 1, static_cast<double>(dice.between(20, 200))});
        for (int sample = 0; sample < 100; ++sample) {
            scene.step();
            REQUIRE((sample < 60 || scene.plan.actions.empty()));
        }
        REQUIRE(scene.plan.load.cores_used <= 4 * 0.95 + 1e-6);
        for (const auto& [instance, hold] : scene.history().holds)
            REQUIRE((hold.cpu_limit_cores >= 0.01 || scene.settings.cpu_action == CpuAction::freeze));
    }
}

}  // namespace cgwarden::policy
