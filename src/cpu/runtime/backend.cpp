#include "cpu/runtime/backend.h"

#include "core/base/errors.h"

namespace cubreed {

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets())
    names.emplace_back(set.name);
  return names;
}

std::unique_ptr<Backend> cpu_backend(const std::string& instruction_set) {
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets()) {
    if (instruction_set == set.name) return std::make_unique<cpu::CpuBackend>(set);
  }
  throw DeviceError("This CPU cannot run the instruction set " + instruction_set + ".");
}

}  // namespace cubreed
