// SPDX-License-Identifier: MIT
// gpurt shm is to segments of device memory what ipcs(1) and ipcrm(1) are to the host's.
#include <climits>

#include "arbiter/query.h"
#include "gpurt/json.h"
#include "gpurt/session.h"
#include "gpurt/settings.h"
#include "gpurt/subcommand.h"
#include "gpurt/text.h"

namespace gpurt::command {
namespace {

uint32_t parse_id(const std::string& text) {
  const auto id = parse_whole_number(text);
  if (!id || *id == 0 || *id > INT_MAX)
    fail<UsageError>("bad value '{}' for --remove: give an id that 'gpurt shm' lists", text);
  return *id;
}

Row segment_row(const gpurt_shm_stat& segment) {
  return {std::to_string(segment.id),
          segment.key == GPURT_SHM_PRIVATE ? "-" : formatted("{:#010x}", segment.key),
          segment.vgpu,
          show_user(segment.uid),
          formatted("{:03o}", segment.mode),
          show_size(segment.size),
          show_size(segment.bytes),
          std::to_string(segment.nr_attachments),
          std::to_string(segment.creator_pid),
          state_name(segment)};
}

int list_segments(const Session& session, bool json) {
  const std::vector<gpurt_shm_stat> segments = arbiter::segments(session.control());
  if (json) {
    print_line(segments_json(segments));
    return EXIT_SUCCESS;
  }
  std::vector<Row> rows = {
      {"ID", "KEY", "VGPU", "OWNER", "MODE", "SIZE", "CHARGED", "ATTACHED", "CREATOR", "STATE"}};
  for (const gpurt_shm_stat& segment : segments) rows.push_back(segment_row(segment));
  print_table("<<<<>>>>><", rows);
  return EXIT_SUCCESS;
}

// Like rm, it goes on past one that it cannot remove.
int remove_segments(const Session& session, const std::vector<uint32_t>& ids) {
  int status = EXIT_SUCCESS;
  for (const uint32_t id : ids) {
    gpurt_shm_id request{id, 0};
    const int error = session.control().call(GPURT_IOC_SHM_REMOVE, &request);
    if (!error) continue;
    const std::string action = formatted("remove segment {}", id);
    if (error != ENOENT && error != EPERM) session.refuse(action, error);
    say(formatted("cannot {}: {}", action,
                  error == ENOENT ? "there is none; 'gpurt shm' lists those that exist"
                                  : "only its owner, its creator and the administrator may"));
    status = EXIT_FAILURE;
  }
  return status;
}

Subcommand describe_shm() {
  static bool json = false;
  static std::vector<uint32_t> doomed;
  const Option remove{.name = "--remove",
                      .placeholder = "ID",
                      .description = "Free its key now, and its memory once nobody has it attached",
                      .take = [](const std::string& text) { doomed.push_back(parse_id(text)); },
                      .repeats = true};
  return {"shm",
          "List or remove segments of shared device memory",
          {flag("--json", "Print JSON", json), remove},
          [] {
            if (json && !doomed.empty())
              fail<UsageError>("--remove prints nothing, so it does not go with --json");
            const Session session(Session::Probe::kIfMissing);
            return doomed.empty() ? list_segments(session, json) : remove_segments(session, doomed);
          }};
}

const Registration kShmRegistration(describe_shm);

}  // namespace
}  // namespace gpurt::command
