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

std::vector<cpu::InstructionSet> usable_instruction_sets() {
  std::vector<cpu::InstructionSet> sets{cpu::portable_instruction_set()};
#ifdef CUBREED_HAS_AVX2
  if (__builtin_cpu_supports("avx2")) sets.push_back(cpu::avx2_instruction_set());
#endif
  return sets;
}

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::InstructionSet& set : usable_instruction_sets()) names.emplace_back(set.name);
  return names;
}

std::unique_ptr<Backend> cpu_backend(const std::string& instruction_set) {
  for (const cpu::InstructionSet& set : usable_instruction_sets()) {
    if (instruction_set == set.name) return std::make_unique<AssembledBackend<CpuParts>>(set);
  }
  throw DeviceError("This CPU cannot run the instruction set " + instruction_set + ".");
}

}  // namespace cubreed
