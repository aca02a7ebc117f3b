// SPDX-License-Identifier: MIT
// The command line: turns what subcommand.h describes into a parser, and runs what it chooses.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "subcommand.h"
#include "text.h"

namespace gpurt::command {
namespace {

constexpr int kExitUsage = 2;

class CommandLine {
 public:
  CommandLine();

  int execute(std::vector<std::string> arguments);

 private:
  void parse(std::vector<std::string> arguments);
  std::string explain(const CLI::ParseError& error) const;

  CLI::App app_{"Divides GPUs into virtual GPUs with shares, priorities and memory quotas.",
                "gpurt"};
  const std::vector<Subcommand> subcommands_ = registered_subcommands();
  const Subcommand* chosen_ = nullptr;
};

void add_option(CLI::App& app, const Option& option) {
  const auto callback = [&option](const CLI::results_t& texts) {
    for (const std::string& text : texts) option.take(text);
    return true;
  };
  CLI::Option* added =
      option.name.starts_with('-') && option.placeholder.empty()
          ? app.add_flag_callback(
                option.name, [&option] { option.take(""); }, option.description)
          : app.add_option(option.name, CLI::callback_t(callback), option.description)
                ->type_name(option.placeholder);
  added->required(option.required);
  if (option.repeats) added->take_all();
  if (option.repeats && added->get_positional()) added->expected(-1)->allow_extra_args();
  if (option.needs) added->needs(option.needs);
  if (option.group) added->group(option.group);
}

CommandLine::CommandLine() {
  app_.set_version_flag("--version", "gpurt " GPURT_VERSION);
  app_.require_subcommand(0, 1);
  for (const Subcommand& subcommand : subcommands_) {
    CLI::App& app = *app_.add_subcommand(subcommand.name, subcommand.description);
    app.preparse_callback([this, &subcommand](size_t) { chosen_ = &subcommand; });
    app.prefix_command(subcommand.command)->footer(subcommand.footer);
    if (subcommand.description.empty()) app.group("");  // leaves it out of the help
    for (const Option& option : subcommand.options) add_option(app, option);
  }
}

void CommandLine::parse(std::vector<std::string> arguments) {
  // The parser never sees what follows "run ... --", so the command's words arrive untouched.
  const bool running = std::ranges::any_of(subcommands_, [&](const Subcommand& each) {
    return each.command && !arguments.empty() && arguments[0] == each.name;
  });
  const auto dashes =
      running ? std::find(arguments.begin(), arguments.end(), "--") : arguments.end();
  app_.parse(std::vector<std::string>(std::make_reverse_iterator(dashes), arguments.rend()));
  if (!running) return;

  // Without the dashes, the command starts at the first word that is not an option.
  const std::vector<std::string> words = app_.get_subcommands()[0]->remaining();
  if (!words.empty() && words[0].starts_with('-')) throw CLI::ExtrasError({words[0]});
  const auto first =
      words.empty() && dashes != arguments.end() ? dashes + 1 : dashes - std::ssize(words);
  chosen_->command->assign(first, arguments.end());
}

// A misspelt option also makes its value surplus, or a name missing, so it is named first.
std::string CommandLine::explain(const CLI::ParseError& error) const {
  if (chosen_ && chosen_->command) return error.what();  // its surplus is the command
  for (const std::string& word : app_.remaining(true))
    if (word.starts_with('-') && word != "--") return formatted("unknown option '{}'", word);
  return error.what();
}

int CommandLine::execute(std::vector<std::string> arguments) {
  try {
    parse(std::move(arguments));
    if (chosen_) return chosen_->run();
    std::cerr << app_.help();
    return kExitUsage;
  } catch (const CLI::Success& request) {
    return app_.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string subcommand = chosen_ ? chosen_->name + ' ' : "";
    say(formatted("{}; 'gpurt {}--help' lists what is allowed", explain(error), subcommand));
    return kExitUsage;
  } catch (const UsageError& error) {
    say(error.what());
    return kExitUsage;
  } catch (const std::exception& error) {
    say(error.what());
    return chosen_ ? chosen_->failure_status : EXIT_FAILURE;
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
