#include "agent/enforce/ledger.hpp"

#include "catch.hpp"

#include <filesystem>
#include <fstream>

namespace cgwarden {
namespace {

using cgroup::Knob;

struct Scratch {
    Scratch() { REQUIRE(::mkdtemp(directory.data()) != nullptr); }
    ~Scratch() { std::filesystem::remove_all(directory); }
    [[nodiscard]] std::string path() const { return directory + "/ledger"; }
    [[nodiscard]] Ledger open() {
        return {path(), [this](const std::string& warning) { warnings.push_back(warning); }};
    }

    std::string directory = std::filesystem::temp_directory_path() / "ledger-XXXXXX";
    std::vector<std::string> warnings;
};

}  // namespace

TEST_CASE_METHOD(Scratch, "the ledger keeps any path, and stays small through churn") {
    const std::string odd_path = "/apps/a b%41\"\n\xff";
    {
        Ledger ledger = open();
        ledger.put({odd_path, 1, Knob::quota, -1, 5000, 5000});
        for (ino_t inode = 2; inode < 2000; ++inode) {
            ledger.put({"/apps/x", inode, Knob::weight, 100, 200, 200});
            ledger.drop(inode, Knob::weight);
        }
    }
    const Ledger ledger = open();
    REQUIRE(ledger.entries().size() == 1);
    CHECK(ledger.find(1, Knob::quota)->cgroup == odd_path);
    CHECK(std::filesystem::file_size(path()) < 32'000);
    CHECK(warnings.empty());
}

TEST_CASE_METHOD(Scratch, "the ledger keeps each device's limit apart") {
    const cgroup::Setting first{Knob::read_limit, cgroup::parse_device("8:0")};
    const cgroup::Setting second{Knob::read_limit, cgroup::parse_device("259:1048575")};
    open().put({"/a", 1, first, -1, 5000, 5000});
    open().put({"/a", 1, second, -1, 7000, 7000});
    open().drop(1, first);
    REQUIRE(open().entries().size() == 1);
    CHECK(open().find(1, second)->ours == 7000);
}

TEST_CASE_METHOD(Scratch, "a format 1 ledger opens, and damage costs only the damaged lines") {
    std::ofstream(path()) << R"({"before":0,"cgroup":"/a%20b","inode":7,"knob":"freeze","ours":1,"ours_earlier":1})"
                          << "\nrubbish\n[1]\n{\"before\":0,\"cg";
    CHECK(open().find(7, Knob::freeze)->cgroup == "/a b");
    CHECK(open().entries().size() == 1);
    REQUIRE(warnings.size() == 1);
    CHECK_THAT(warnings[0], Contains("3 damaged"));
    CHECK(std::filesystem::exists(path() + ".damaged"));
}

TEST_CASE_METHOD(Scratch, "a ledger from another boot is empty, and one from a later version is refused") {
    std::ofstream(path()) << R"({"format":1,"boot_id":"other"})"
                          << "\n"
                          << R"({"before":0,"cgroup":"/a","inode":7,"knob":"freeze","ours":1,"ours_earlier":1})";
    CHECK(open().entries().empty());
    std::ofstream(path()) << R"({"format":2})";
    CHECK_THROWS_WITH(open(), Contains("later cgwarden"));
}

}  // namespace cgwarden
