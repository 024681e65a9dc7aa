#include "cpu/cpu.h"

#include <algorithm>

#include "cpu/launch.h"
#include "cpu/ops.h"
#include "cpu/vectorize.h"
#include "ir/builder.h"

namespace tegula::cpu {

bool needsSimulator(const Function& function) {
  return std::ranges::any_of(function.walk(), [](const Op* op) {
    return op->is(Opcode::Asm) || (op->is(Opcode::Libdevice) && !hostHasLibdevice(*op));
  });
}

Program::Program(const Function& function) {
  const std::unique_ptr<Function> copy = clone(function);
  vectorizeRegions(*copy);
  plan_ = std::make_shared<const Plan>(Planner::plan(*copy));
}

void Program::run(Grid grid, std::span<const uint64_t> arguments, std::span<const HostStorage> memory,
                  const Options& options) const {
  if (arguments.size() != plan_->parameters.size()) {
    throw UserError(ErrorKind::Launch, nullptr,
                    format("$0 takes $1 arguments, not $2", plan_->name, plan_->parameters.size(), arguments.size()));
  }
  Launch(*plan_, grid, arguments, memory, options).run();
}

}  // namespace tegula::cpu
