// SPDX-License-Identifier: MIT
// gpurt executor is `gpurt run` of libexec/gpurt-executor.
#include "gpurt/commands.h"
#include "gpurt/family.h"
#include "gpurt/layout.h"
#include "gpurt/subcommand.h"
#include "gpurt/text.h"

namespace gpurt::command {
namespace {

void check_can_serve(const std::string& name) {
  const Session session(Session::Probe::kIfMissing);
  if (session.address().kind != arbiter::Address::Kind::kModule) {
    fail(
        "jobs of kernel modules need gpurt.ko, and the arbiter is {}; load the module, and unset "
        "GPURT_SOCKET",
        describe(session.address()));
  }
  const Vgpu first = get_family(session, name).front();
  if (first.name != name) fail("'{}' is a family; name one vGPU, such as '{}'", name, first.name);
}

Subcommand describe_executor() {
  static Options options;
  static std::vector<std::string> files;
  Option vgpu = text_option("--vgpu", "NAME", "The vGPU whose jobs it runs", options.vgpus);
  vgpu.required = true;
  const Option file{.name = "FILE",
                    .placeholder = "",
                    .description = "PTX, cubin or fatbin with the jobs' kernels",
                    .take = [](const std::string& text) { files.push_back(text); },
                    .required = true,
                    .repeats = true};
  return {"executor", "Run the GPU jobs of kernel modules, until killed", {vgpu, file}, [] {
            const std::string name = options.vgpus.value_or("");
            check_can_serve(name);
            options.command = {installed("libexec/gpurt-executor"), name};
            options.command.insert(options.command.end(), files.begin(), files.end());
            return run(options);
          }};
}

const Registration kExecutorRegistration(describe_executor);

}  // namespace
}  // namespace gpurt::command
