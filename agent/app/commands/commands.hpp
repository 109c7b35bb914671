// One function for each command. Each returns the exit status, or throws.
#pragma once

#include "agent/base/errors.hpp"
#include "agent/config/config.hpp"

namespace cgwarden {

/// What the command line can say. Each command takes the part that it declares.
struct Arguments {
    std::string config;
    std::string state_dir;
    bool json = false;
    bool once = false;
    bool summary = false;
    bool keep_weights = false;
    std::string file;
    std::string name;
    std::vector<std::string> sizes;
    std::optional<std::string> memory;
    std::string service_class = "guaranteed";
    std::string wait = "0";
    policy::Demand demand;
    std::int64_t retries = 0;
    std::vector<std::string> command;
};

int run_command(const Arguments& arguments);
int check_command(const Arguments& arguments);
int shares_command(const Arguments& arguments);
int replay_command(const Arguments& arguments);
int status_command(const Arguments& arguments);
int top_command(const Arguments& arguments);
int explain_command(const Arguments& arguments);
int queues_command(const Arguments& arguments);
int admit_command(const Arguments& arguments);
int exec_command(const Arguments& arguments);
int reload_command(const Arguments& arguments);
int restore_command(const Arguments& arguments);
int thawer_command(const Arguments& arguments);
int reference_command(const Arguments& arguments);

struct Request;
/// With no size, it asks whether there is any room at all. Throws InputError.
[[nodiscard]] Request admit_request(const Arguments& arguments);

/// A message for people, on stderr.
void tell(const std::string& message);
/// To stdout. Throws if it cannot be written.
void print(std::string_view text);

/// For commands that need little more than the state directory: a broken default config does not stop them.
[[nodiscard]] Config load_config_leniently(const Arguments& arguments);

}  // namespace cgwarden
