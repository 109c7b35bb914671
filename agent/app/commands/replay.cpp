#include "agent/app/commands/commands.hpp"
#include "agent/records/writer.hpp"
#include "agent/replay/lines.hpp"
#include "agent/replay/replayer.hpp"
#include "agent/replay/what_if.hpp"

namespace cgwarden {

int replay_command(const Arguments& arguments) {
    const Config config = load_config(arguments.config);
    WhatIf what_if(config.policy);
    std::string out;
    Replayer replayer(config, arguments.file,
                      [&](const Stamp& stamp, const policy::Snapshot& snapshot, const policy::Plan& plan,
                          const policy::History& history) {
                          if (arguments.summary) return what_if.add(stamp, snapshot, plan, history);
                          out.clear();
                          append_record(out, "node", stamp, snapshot.node,
                                        summarise(plan.load, history, snapshot.node));
                          for (const policy::Ruling& ruling : plan.rulings) out += admission_record(ruling, stamp);
                          for (const policy::Action& action : plan.actions)
                              append_record(out, "action", stamp, make_action_record(action, stamp));
                          print(out);
                      });
    for_each_line(arguments.file, [&](std::string_view line, std::size_t number) { replayer.feed(line, number); });
    const auto notes = replayer.finish();
    if (arguments.summary) print(arguments.json ? what_if.as_json(notes) : what_if.as_text());
    for (const std::string& note : notes) tell(note);
    return exit_done;
}

}  // namespace cgwarden
