#include "scene.hpp"

#include "catch.hpp"

namespace cgwarden::policy {
namespace {

/// Jobs that grow, work at their peak and leave, unless the engine pauses or ends them.
struct Workshop : Scene {
    struct Job {
        std::int64_t peak_mib = 0;
        std::int64_t mib_per_tick = 0;
        std::int64_t work_ticks = 0;
        std::int64_t used_mib = 0;
    };
    static constexpr std::int64_t tick_ms = 50;

    explicit Workshop(std::int64_t service_mib = 200) : Scene(1000) {
        service({"db", service_mib});
        step();
    }

    Profile& start(const std::string& id, const Job& job, Count request_mib = {}) {
        jobs[id] = job;
        return batch({id, job.used_mib, request_mib});
    }

    void add_swap(std::int64_t free_mib) {
        snapshot.node.has_swap = true;
        snapshot.node.swap_free_bytes = free_mib * mebibyte;
    }

    void tick() {
        for (auto entry = jobs.begin(); entry != jobs.end();) {
            auto& [id, job] = *entry;
            const State state = state_of(id);
            (*this)[id].usage.cpu_percent = state == State::running ? 10 : 0;
            if (state == State::running && job.used_mib == job.peak_mib) --job.work_ticks;
            if (state == State::running) job.used_mib = std::min(job.peak_mib, job.used_mib + job.mib_per_tick);
            use(id, job.used_mib);
            const bool leaves = job.work_ticks < 0 || state >= State::terminating;
            if (leaves) remove(id);
            entry = leaves ? jobs.erase(entry) : std::next(entry);
        }
        const bool is_due = ++ticks % (1000 / tick_ms) == 0;
        std::ranges::copy(step(Verb::terminate, tick_ms, is_due ? Trigger::sample : Trigger::watch),
                          std::back_inserter(ended));
        for (const Action& action : plan.actions) {
            if (action.verb == Verb::pause) paused.push_back(action.profile->id);
            if (action.verb == Verb::page_out) jobs.at(action.profile->id).used_mib -= *action.memory_gain_bytes >> 20;
        }
    }
    void pass_s(std::int64_t seconds) {
        for (auto left = seconds * 1000 / tick_ms; left > 0; --left) tick();
    }

    std::map<std::string, Job> jobs;
    Names ended;
    Names paused;
    std::int64_t ticks = 0;
};

constexpr std::int64_t for_ever = 1'000'000;

/// "second" grows until it has to wait for "first", which works for ever.
Workshop stalemate() {
    Workshop shop;
    shop.start("first", {400, 10, for_ever});
    shop.pass_s(5);
    shop.start("second", {500, 10, 10});
    shop.pass_s(3);
    REQUIRE(shop.state_of("second") == State::paused);
    return shop;
}

void start_at_random(Workshop& shop, Dice& dice, std::int64_t most_peak_mib) {
    const auto peak_mib = dice.between(5, most_peak_mib);
    const std::array<Count, 4> requests{Count{}, peak_mib, peak_mib / 2, peak_mib * 8};
    shop.start("job" + std::to_string(shop.last_instance), {peak_mib, dice.between(1, 15), dice.between(0, 60)},
               requests.at(static_cast<std::size_t>(dice.between(0, 3))))
        .priority = dice.between(-1, 1);
}

}  // namespace

TEST_CASE("six jobs whose peaks come to twice the room all finish, where killing loses three") {
    const Count request_mib = GENERATE(Count{}, Count(250), Count(4000));
    const auto action = GENERATE(MemoryAction::pause, MemoryAction::kill);
    Workshop shop;
    shop.settings.memory_action = action;
    for (const char* id : {"a", "b", "c", "d", "e", "f"}) shop.start(id, {250, 2, 100}, request_mib);
    shop.pass_s(60);
    CHECK(shop.jobs.empty());
    CHECK(shop.ended.size() == (action == MemoryAction::pause ? 0 : 3));
    CHECK(shop.paused.empty() == (action == MemoryAction::kill));
}

TEST_CASE("the job nearest its request goes on") {
    Workshop shop;
    shop.start("far", {600, 5, 10}, 600);
    shop.start("near", {450, 5, 10}, 450);
    shop.pass_s(20);
    CHECK(shop.paused.at(0) == "far");
    CHECK(std::ranges::count(shop.paused, "near") == 0);
    CHECK(shop.ended.empty());
}

TEST_CASE("a leak is ended at the line when no job that works holds enough to wait for") {
    Workshop shop;
    SECTION("alone") {}
    SECTION("beside a small job") { shop.start("small", {50, 10, for_ever}); }
    SECTION("beside an idle one") {
        shop.batch({"idle", 300});
        shop.pass_s(12);
    }
    shop.pass_s(3);
    shop.start("leak", {for_ever, 10});
    shop.pass_s(5);
    CHECK(shop.paused.empty());
    CHECK(shop.ended == Names{"leak"});
}

TEST_CASE("a pause ends at max_pause, and the job is then ended at the line") {
    Workshop shop = stalemate();
    shop.settings.max_pause_ms = 20'000;
    shop.pass_s(17);
    CHECK(shop.ended.empty());
    shop.pass_s(3);
    CHECK(shop.ended == Names{"second"});
    CHECK(shop.history().paused_ms == 20'000);
}

TEST_CASE("a paused job is resumed when room returns, or when it may not stay paused") {
    Workshop shop = stalemate();
    SECTION("the other job ends") { shop.jobs.at("first").work_ticks = 0; }
    SECTION("the service shrinks") { shop.use("db", 10); }
    SECTION("somebody waits for it") { shop["second"].is_awaited = true; }
    SECTION("somebody thaws it") { shop.engine.note_lifted(shop["second"].instance); }
    SECTION("a reload opts it out") { shop.settings.memory_action = MemoryAction::kill; }
    shop.tick();
    CHECK(shop.state_of("second") == State::running);
}

TEST_CASE("a thaw that fails is tried again") {
    Workshop shop = stalemate();
    shop.refusing = {"second"};
    shop.use("db", 10);
    shop.pass_s(2);
    CHECK(shop.state_of("second") == State::paused);
    shop.refusing = {};
    shop.pass_s(4);
    CHECK(!shop.jobs.contains("second"));
}

TEST_CASE("a paused leak, and not the job that it waits for, pays for the service's growth") {
    Workshop shop = stalemate();
    shop.pass_s(90);
    shop.use("db", 260);
    shop.tick();
    CHECK(shop.ended == Names{"second"});
}

TEST_CASE("a rule can opt a job out, and set its grace") {
    Workshop shop;
    shop.start("first", {400, 10, for_ever});
    shop.pass_s(5);
    Profile& second = shop.start("second", {500, 10, 10});
    second.memory_action = MemoryAction::kill;
    second.grace_ms = 42'000;
    while (shop.ended.empty()) shop.tick();
    CHECK(shop.paused.empty());
    CHECK(shop.plan.actions.at(0).deadline_in_ms == 42'000);
}

TEST_CASE("with swap, a surge pages a job out, unless it is too fast or swap is full") {
    const auto [mib_per_tick, swap_mib, survives] =
        GENERATE(table<std::int64_t, std::int64_t, bool>({{8, 2000, true}, {100, 2000, false}, {8, 0, false}}));
    Workshop shop;
    shop.add_swap(swap_mib);
    shop.start("job", {600, 50, 200});
    shop.pass_s(4);
    for (std::int64_t mib = 200; mib < 800; mib += mib_per_tick) {
        shop.use("db", mib);
        shop.tick();
    }
    shop.pass_s(10);
    REQUIRE(shop.ended.empty() == survives);
    if (!survives) return;
    CHECK(shop.state_of("job") == State::paused);
    shop.use("db", 200);
    shop.pass_s(10);
    CHECK(shop.jobs.empty());
    CHECK(shop.ended.empty());
}

TEST_CASE("swap does not save a leak") {
    Workshop shop;
    shop.add_swap(2000);
    shop.batch({"idle", 100});
    shop.pass_s(12);
    shop.start("leak", {for_ever, 10});
    shop.pass_s(5);
    CHECK(shop.ended == Names{"leak"});
    CHECK(shop.paused.empty());
}

TEST_CASE("growth that no reading shows yet is not taken for a surge") {
    Workshop shop;
    shop.add_swap(2000);
    shop.batch({"leak", 100});
    shop.host(1000, 300);
    shop.pass_s(2);
    shop.host(1000, 960);
    shop.snapshot.node.memory_unread_growth_bytes = 660 * mebibyte;
    shop.snapshot.node.look_began_ms = shop.snapshot.node.monotonic_ms;
    shop.tick();
    CHECK(shop.plan.stale.everybody);
}

TEST_CASE("property: some job always runs, none waits past max_pause, and all come to an end") {
    std::size_t pauses = 0;
    for (unsigned seed = 0; seed < 25; ++seed) {
        INFO("seed " << seed);
        Dice dice(seed);
        Workshop shop;
        shop.settings.max_pause_ms = dice.between(2, 20) * 1000;
        if (dice.one_in(2)) shop.pool("/apps", dice.between(700, 1000));
        for (int tick = 0; tick < 200 || !shop.jobs.empty(); ++tick) {
            if (tick < 200 && dice.one_in(15)) start_at_random(shop, dice, 900);
            if (dice.one_in(100)) shop.use("db", dice.between(50, 500));
            shop.tick();
            const History& history = shop.history();
            const auto is_paused = [&](const auto& job) { return shop.state_of(job.first) == State::paused; };
            const auto is_overdue = [&](const auto& pause) {
                return history.now_ms - pause.second.since_ms >= shop.settings.max_pause_ms;
            };
            if ((!shop.jobs.empty() && std::ranges::all_of(shop.jobs, is_paused)) ||
                std::ranges::any_of(history.pauses, is_overdue) || tick > 4000)
                FAIL("stuck at tick " << tick);
        }
        pauses += shop.paused.size();
    }
    CHECK(pauses > 100);
}

TEST_CASE("property: nothing is paused while there is room") {
    for (unsigned seed = 0; seed < 40; ++seed) {
        INFO("seed " << seed);
        Dice dice(seed);
        // Of the 750 MiB that are spare, jobs may fill half whatever they ask for, and 70% if they ask for nothing.
        Workshop shop;
        const auto count = dice.between(2, 8);
        const bool asks = dice.one_in(2);
        for (auto left = count; left > 0; --left) {
            if (asks) start_at_random(shop, dice, 375 / count);
            if (!asks) shop.start(std::to_string(left), {525 / count, dice.between(1, 15), 60});
        }
        shop.pass_s(8);
        REQUIRE(shop.paused.empty());
    }
}

}  // namespace cgwarden::policy
