// SPDX-License-Identifier: MIT
// The command line. Values reach settings.cpp and the subcommands as text, and are judged there.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "commands.h"
#include "settings.h"
#include "text.h"

namespace gpurt::command {
namespace {

constexpr int kExitUsage = 2;
// As in env(1) and timeout(1), so that it is not taken for the command's own status.
constexpr int kExitRunFailed = 125;

constexpr int kMaxVerifySeconds = 3600;

using Subcommand = int (*)(const Options&);
using TextHandler = std::function<void(const std::string&)>;

class CommandLine {
 public:
  CommandLine();

  int execute(std::vector<std::string> arguments);

 private:
  CLI::App& add(const char* name, Subcommand subcommand, const char* description);
  void add_name(CLI::App& app);
  void add_device(CLI::App& app);
  void add_settings(CLI::App& app);
  void add_params(CLI::App& app);
  void parse(std::vector<std::string> arguments);
  std::string explain(const CLI::ParseError& error) const;

  CLI::App app_{"Divides GPUs into virtual GPUs with shares, priorities and memory quotas.",
                "gpurt"};
  CLI::App* run_ = nullptr;
  Subcommand chosen_ = nullptr;
  Options options_;
};

CLI::Option& add_text(CLI::App& app, const std::string& name, const char* placeholder,
                      const std::string& description, const TextHandler& handler) {
  const auto callback = [handler](const CLI::results_t& texts) {
    for (const std::string& text : texts) handler(text);
    return true;
  };
  return *app.add_option(name, CLI::callback_t(callback), description)->type_name(placeholder);
}

TextHandler store_in(std::optional<std::string>& place) {
  return [&place](const std::string& text) { place = text; };
}

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "gpurt " GPURT_VERSION);
  app_.require_subcommand(0, 1);

  add("devices", devices, "List the GPUs").add_flag("--json", options_.json, "Print JSON");
  add("list", list, "List the vGPUs and their use").add_flag("--json", options_.json, "Print JSON");

  CLI::App& creating = add("create", create, "Create a vGPU");
  add_name(creating);
  add_device(creating);
  add_settings(creating);

  CLI::App& setting = add("set", set, "Change a vGPU's settings, at once");
  add_name(setting);
  add_settings(setting);

  add_name(add("remove", remove, "Remove a vGPU"));

  CLI::App& scheduling = add("policy", policy, "Show or change a device's policy");
  add_text(scheduling, "NAME", "", "The new policy", store_in(options_.policy));
  add_device(scheduling);
  add_params(scheduling);

  run_ = &add("run", run, "Run a command on a vGPU: gpurt run [OPTIONS] -- CMD...");
  run_->prefix_command()->footer(
      "With settings, the command gets a vGPU of its own while it runs.");
  add_text(*run_, "--vgpu", "NAME[,NAME]", "The vGPUs to join, one on each device",
           store_in(options_.vgpus));
  add_text(*run_, "--submit", "gate|ioctl", "How work waits for its turn (default gate)",
           store_in(options_.submit));
  add_device(*run_);
  add_settings(*run_);

  CLI::App& checking = add("doctor", doctor, "Check this machine, and say what to do");
  CLI::Option* verify =
      checking.add_flag("--verify", options_.verify, "Also measure whether shares of 75/25 hold");
  add_text(checking, "--seconds", "N", "For how long (default 30)",
           [this](const std::string& text) {
             const uint64_t seconds = parse_whole_number(text).value_or(0);
             if (seconds < 1 || seconds > kMaxVerifySeconds)
               fail<UsageError>("bad value '{}' for --seconds: give a whole number from 1 to {}",
                                text, kMaxVerifySeconds);
             options_.verify_s = int(seconds);
           })
      .needs(verify);
}

CLI::App& CommandLine::add(const char* name, Subcommand subcommand, const char* description) {
  return *app_.add_subcommand(name, description)->preparse_callback([this, subcommand](size_t) {
    chosen_ = subcommand;
  });
}

void CommandLine::add_name(CLI::App& app) {
  add_text(app, "NAME", "", "The vGPU, or a family of them", [this](const std::string& text) {
    options_.name = text;
  }).required();
}

void CommandLine::add_device(CLI::App& app) {
  add_text(app, "--device", "INDEX|UUID|all", "Which device (default the first)",
           store_in(options_.device));
}

void CommandLine::add_settings(CLI::App& app) {
  for (const Setting& setting : vgpu_settings()) {
    add_text(app, formatted("--{}", setting.name), setting.type.placeholder, setting.meaning,
             [this, &setting](const std::string& text) {
               parse_setting(setting, text, options_.values);
             })
        .group("Settings (none clears one)");
  }
}

void CommandLine::add_params(CLI::App& app) {
  std::string description = "Set a parameter to a time, or to none for its default";
  for (const Setting& param : device_params())
    description += formatted("\n{}: {}", param.name, param.meaning);
  add_text(app, "--param", "KEY=VALUE", description, [this](const std::string& text) {
    parse_param(text, options_.values);
  }).take_all();
}

void CommandLine::parse(std::vector<std::string> arguments) {
  // The parser never sees what follows "run ... --", so the command's words arrive untouched.
  const bool running = !arguments.empty() && arguments[0] == "run";
  const auto dashes =
      running ? std::find(arguments.begin(), arguments.end(), "--") : arguments.end();
  app_.parse(std::vector<std::string>(std::make_reverse_iterator(dashes), arguments.rend()));
  if (!running) return;

  // Without the dashes, the command starts at the first word that is not an option.
  const std::vector<std::string> words = run_->remaining();
  if (!words.empty() && words[0].starts_with('-')) throw CLI::ExtrasError({words[0]});
  const auto first =
      words.empty() && dashes != arguments.end() ? dashes + 1 : dashes - std::ssize(words);
  options_.command.assign(first, arguments.end());
}

// A misspelt option also makes its value surplus, or a name missing, so it is named first.
std::string CommandLine::explain(const CLI::ParseError& error) const {
  if (chosen_ == run) return error.what();  // its surplus is the command
  for (const std::string& word : app_.remaining(true))
    if (word.starts_with('-') && word != "--") return formatted("unknown option '{}'", word);
  return error.what();
}

int CommandLine::execute(std::vector<std::string> arguments) {
  try {
    parse(std::move(arguments));
    if (chosen_) return chosen_(options_);
    std::cerr << app_.help();
    return kExitUsage;
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string subcommand = chosen_ ? app_.get_subcommands()[0]->get_name() + ' ' : "";
    say(formatted("{}; 'gpurt {}--help' lists what is allowed", explain(error), subcommand));
    return kExitUsage;
  } catch (const UsageError& error) {
    say(error.what());
    return kExitUsage;
  } catch (const std::exception& error) {
    say(error.what());
    return chosen_ == run ? kExitRunFailed : EXIT_FAILURE;
  }
}

}  // namespace
}  // namespace gpurt::command

int main(int argc, char** argv) try {
  return gpurt::command::CommandLine().execute({argv + 1, argv + argc});
} catch (const std::exception& error) {
  gpurt::command::say(error.what());
  return EXIT_FAILURE;
}
