#include "core/backend.h"

#include "core/engines.h"
#include "core/errors.h"
#include "cpu/crew.h"
#include "cpu/executor.h"
#include "cpu/panel.h"
#include "cpu/products.h"
#include "cpu/sweep.h"

namespace cubreed {
namespace {

struct CpuParts {
  using Device = cpu::InstructionSet;
  using Executor = cpu::Executor;
  using Panel = cpu::Panel;
  using Sweep = cpu::Sweep;
  using Crews = cpu::Crews;
  using Algebra = cpu::Algebra;
  using Products = cpu::Products;
};

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets())
    names.emplace_back(set.name);
  return names;
}

std::unique_ptr<Backend> cpu_backend(const std::string& instruction_set) {
  for (const cpu::InstructionSet& set : cpu::usable_instruction_sets()) {
    if (instruction_set == set.name) return std::make_unique<AssembledBackend<CpuParts>>(set);
  }
  throw DeviceError("This CPU cannot run the instruction set " + instruction_set + ".");
}

}  // namespace cubreed
