// SPDX-License-Identifier: MIT
#include "config/goal.h"

#include <cstring>
#include <map>

#include "arbiter/query.h"
#include "gpurt/params.h"
#include "gpurt/settings.h"

namespace gpurt::config {
namespace {

using command::Device;
using command::formatted;
using command::Session;

// Runs one of the command line's parsers, and has its complaint name the key and not the option.
template <typename Parse>
auto parse_at(const Node& node, Parse parse) try {
  return parse();
} catch (const std::runtime_error& error) {
  std::string message = error.what();
  for (const std::string_view option : {"' for --param ", "' for --"}) {
    if (const size_t place = message.rfind(option); place != message.npos)
      message.replace(place, option.size(), "' for ");
  }
  fail_at(node.where, "{}", message);
}

std::vector<Device> select(const Session& session, const Node& node, const std::string& selector) {
  return parse_at(node, [&] { return session.select(selector); });
}

void read_param(const Node& entry, const gpurt_policy_get& policy, gpurt_values& params) {
  std::vector<std::string> known = {"policy"};
  for (const command::Param& param : command::params_of(policy)) {
    known.push_back(param.key());
    if (entry.key != param.key()) continue;
    std::string text = entry.value();
    if (param.max == 1 && (text == "true" || text == "false")) text = text == "true" ? "1" : "0";
    const gpurt_values one =
        parse_at(entry, [&] { return command::parse_params({entry.key + '=' + text}, policy); });
    params.mask |= one.mask;
    params.value[param.index] = one.value[param.index];
    return;
  }
  entry.refuse_key(known);
}

// Lays a [device.X] table over `goal`.
void read_device(const Node& table, const std::vector<gpurt_policy_get>& policies,
                 DeviceGoal& goal) {
  const Node* named = table.find("policy");
  const std::string name = named ? named->value() : goal.state.policy;
  const gpurt_policy_get policy =
      parse_at(named ? *named : table, [&] { return command::find_policy(policies, name); });
  // One policy's own parameters mean nothing to another.
  if (name != goal.state.policy) goal.state.params.mask &= (1ULL << GPURT_PARAM_POLICY) - 1;
  std::memcpy(goal.state.policy, policy.name, sizeof policy.name);
  goal.where = table.where;
  for (const Node& entry : table.entries())
    if (&entry != named) read_param(entry, policy, goal.state.params);
}

std::vector<DeviceGoal> read_devices(const Node& document, const Session& session) {
  const std::vector<gpurt_policy_get> policies = arbiter::policies(session.control());
  DeviceGoal unsaid{{}, document.where};
  std::memcpy(unsaid.state.policy, policies.at(0).name, sizeof unsaid.state.policy);
  std::vector<DeviceGoal> goals(session.devices().size(), unsaid);
  for (size_t i = 0; i < goals.size(); ++i) goals[i].state.index = i;

  const Node* section = document.find("device");
  if (!section) return goals;
  const Node* all = section->find("all");
  for (const Device& device : all ? select(session, *all, "all") : std::vector<Device>())
    read_device(*all, policies, goals[device.index]);

  std::vector<const Node*> tables(goals.size());
  for (const Node& table : section->entries()) {
    if (&table == all) continue;
    if (table.kind == Node::Kind::kValue)
      fail_at(table.where, "'{}' belongs under [device.all] or [device.INDEX]", table.key);
    const uint32_t index = select(session, table, table.key)[0].index;
    if (tables[index])
      fail_at(table.where, "device {} has a table already, at {}", index, tables[index]->where);
    tables[index] = &table;
    read_device(table, policies, goals[index]);
  }
  return goals;
}

// What a vGPU's table says, over what [defaults] does.
struct Entry {
  gpurt_vgpu_create state{};
  std::vector<uint32_t> devices;  // none for the first
  bool family = false;
};

void read_placement(const Node& node, const Session& session, Entry& entry) {
  entry.family = node.kind == Node::Kind::kList || node.value() == "all";
  entry.devices.clear();
  for (const Node& item : node.items()) {
    for (const Device& device : select(session, item, item.value())) {
      if (std::count(entry.devices.begin(), entry.devices.end(), device.index))
        fail_at(item.where, "device {} is listed twice", device.index);
      entry.devices.push_back(device.index);
    }
  }
  if (entry.devices.empty()) fail_at(node.where, "the list of devices is empty");
}

void read_setting(const Node& node, gpurt_values& settings) {
  std::vector<std::string> known = {"device", "cgroup"};
  for (const command::Setting& setting : command::vgpu_settings()) {
    known.emplace_back(setting.name);
    if (node.key != setting.name) continue;
    const std::string& text = node.value();
    return parse_at(node, [&] { command::parse_setting(setting, text, settings); });
  }
  node.refuse_key(known);
}

Entry read_entry(const Node& table, const Session& session, Entry entry) {
  for (const Node& node : table.entries()) {
    if (node.key == "device") {
      read_placement(node, session, entry);
    } else if (node.key == "cgroup") {
      const std::string& text = node.value();
      const std::string path = parse_at(node, [&] { return command::parse_cgroup(text); });
      if (!arbiter::set_string(entry.state.cgroup, path == "none" ? "" : path))
        fail_at(node.where, "the cgroup's path is too long");
    } else {
      read_setting(node, entry.state.settings);
    }
  }
  return entry;
}

// TOML takes [vgpu.a.b] for a table within that of the vGPU "a".
void check_shape(const Node& table) {
  if (table.kind == Node::Kind::kValue)
    fail_at(table.where, "'{}' belongs under [vgpu.NAME] or [defaults]", table.key);
  for (const Node& node : table.entries()) {
    if (node.kind != Node::Kind::kTable) continue;
    fail_at(node.where, "a vGPU holds no table; if '{0}.{1}' is a name, quote it: \"{0}.{1}\"",
            table.key, node.key);
  }
}

void read_default_vgpu(const Node& table, VgpuGoal& goal) {
  check_shape(table);
  goal.where = table.where;
  for (const Node& node : table.entries()) {
    if (node.key == "device")
      fail_at(node.where, "the default vGPU of one device is [vgpu.\"default.INDEX\"]");
    if (node.key == "user" || node.key == "group" || node.key == "cgroup")
      fail_at(node.where, "a default vGPU is everyone's, and takes no {}", node.key);
    read_setting(node, goal.state.settings);
  }
}

void declare(const Node& table, const Entry& entry, const Session& session, Goal& goal) {
  for (const uint32_t device :
       entry.devices.empty() ? std::vector{session.select({})[0].index} : entry.devices) {
    const std::string name = entry.family ? formatted("{}.{}", table.key, device) : table.key;
    VgpuGoal member{entry.state, table.where};
    member.state.device = device;
    member.state.flags = GPURT_VGPU_DECLARED;
    if (!arbiter::set_string(member.state.name, name))
      fail_at(table.where, "bad name '{}': it is over {} characters", name, GPURT_NAME_SIZE - 1);
    if (const VgpuGoal* first = goal.find(name))
      fail_at(table.where, "vGPU '{}' is declared already, at {}", name, first->where);
    goal.vgpus.push_back(member);
  }
}

[[noreturn]] void refuse_number(const std::string& where, const Goal& goal) {
  fail_at(where, "too many vGPUs: the arbiter holds {}, with the default and undeclared ones",
          goal.max_vgpus);
}

void read_vgpus(const Node& document, const Session& session, Goal& goal) {
  for (const Device& device : session.devices()) {
    VgpuGoal& added = goal.vgpus.emplace_back(VgpuGoal{{}, document.where});
    formatted("default.{}", device.index).copy(added.state.name, GPURT_NAME_SIZE - 1);
    added.state.device = device.index;
  }
  const Node* defaults = document.find("defaults");
  const Entry shared = defaults ? read_entry(*defaults, session, {}) : Entry();
  const Node* section = document.find("vgpu");
  if (!section) return;

  const Node* all = section->find("default");
  for (const Device& device : all ? select(session, *all, "all") : std::vector<Device>())
    read_default_vgpu(*all, goal.vgpus[device.index]);
  for (const Node& table : section->entries()) {
    if (&table == all) continue;
    if (table.key.starts_with("default.")) {
      const VgpuGoal* one = goal.find(table.key);
      if (!one) fail_at(table.where, "no device has the default vGPU '{}'", table.key);
      read_default_vgpu(table, goal.vgpus[one->state.device]);
      continue;
    }
    parse_at(table, [&] { command::check_name(table.key); });
    check_shape(table);
    declare(table, read_entry(table, session, shared), session, goal);
    if (goal.vgpus.size() > goal.max_vgpus) refuse_number(table.where, goal);
  }
}

// A process must have one vGPU to land on, on each device.
void check_bindings(const Goal& goal, const std::vector<Vgpu>& existing) {
  std::map<std::string, std::string> holders;
  const auto bind = [&](const auto& vgpu, const std::string& where) {
    std::vector<std::string> bound;
    if (vgpu.cgroup[0]) bound.push_back(formatted("cgroup {}", vgpu.cgroup));
    // An undeclared vGPU with a cgroup is a job's, and must not hold up the file while it runs.
    if (command::lookup(vgpu.settings, GPURT_SETTING_USER) && !(where.empty() && vgpu.cgroup[0]))
      bound.push_back("user " + command::show_setting(vgpu.settings, GPURT_SETTING_USER));
    for (const std::string& who : bound) {
      const std::string claim = formatted("{} has a vGPU on device {}", who, vgpu.device);
      const auto [first, fresh] = holders.emplace(
          claim, formatted("'{}', {}", vgpu.name,
                           where.empty() ? "which no file declares; remove it" : "at " + where));
      if (!fresh && !where.empty()) fail_at(where, "{} already: {}", claim, first->second);
    }
  };
  for (const Vgpu& vgpu : existing)
    if (goal.ignores(vgpu) && !(vgpu.flags & GPURT_VGPU_TRANSIENT)) bind(vgpu, "");
  for (const VgpuGoal& vgpu : goal.vgpus) bind(vgpu.state, vgpu.where);
}

void check_neighbours(const Goal& goal, const std::vector<Vgpu>& existing) {
  size_t room = goal.max_vgpus;
  for (const Vgpu& vgpu : existing) {
    const VgpuGoal* namesake = goal.find(vgpu.name);
    if (namesake && (vgpu.flags & GPURT_VGPU_TRANSIENT))
      fail_at(namesake->where, "the name '{}' belongs to a running command's vGPU", vgpu.name);
    if (!goal.ignores(vgpu)) continue;
    --room;
    for (size_t device = 0; device < goal.devices.size(); ++device) {
      const VgpuGoal* member = goal.find(formatted("{}.{}", vgpu.name, device));
      if (!member || member->state.device != device) continue;
      fail_at(member->where, "vGPU '{}', which no file declares, would hide this family; remove it",
              vgpu.name);
    }
  }
  if (goal.vgpus.size() > room) refuse_number(goal.vgpus[room].where, goal);
}

}  // namespace

const VgpuGoal* Goal::find(const std::string& name) const {
  for (const VgpuGoal& vgpu : vgpus)
    if (std::strcmp(vgpu.state.name, name.c_str()) == 0) return &vgpu;
  return nullptr;
}

bool Goal::ignores(const Vgpu& vgpu) const {
  return !(vgpu.flags & GPURT_VGPU_DECLARED) && !find(vgpu.name);
}

Goal read_goal(const Node& document, const Session& session, const std::vector<Vgpu>& existing) {
  gpurt_info limits{};
  if (const int error = session.control().call(GPURT_IOC_INFO, &limits))
    session.refuse("ask for the arbiter's limits", error);
  Goal goal{read_devices(document, session), {}, limits.max_vgpus};
  read_vgpus(document, session, goal);
  check_neighbours(goal, existing);
  check_bindings(goal, existing);
  return goal;
}

void refuse_at(const std::string& where, const Session& session, const std::string& action,
               int error) try {
  session.refuse(action, error);
} catch (const std::runtime_error& refusal) {
  fail_at(where, "{}", refusal.what());
}

}  // namespace gpurt::config
