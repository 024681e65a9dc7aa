// Branches and loops. C++ does not tell what a body assigns, so every tensor that is alive flows through, and those
// that come out as they went in are dropped again.
#include <utility>

#include "api/tracer.h"
#include "tegula/language.h"

namespace tegula::v1::language {
namespace {

lang::KernelBuilder::Names namesFor(size_t count) {
  lang::KernelBuilder::Names names(count, "a tensor");
  return names;
}

Values plain(const lang::Operands& operands) {
  Values values;
  for (const lang::Operand& operand : operands) values.push_back(operand.value());
  return values;
}

void endLoop(const Tracer::Variables& variables, const place& where) {
  Tracer& tracer = Tracer::current();
  lang::KernelBuilder& builder = Tracer::at(where);
  tracer.assign(variables, builder.endLoop(tracer.valuesOf(variables), namesFor(variables.size())));
}

}  // namespace

void when(in condition, const std::function<void()>& then, const std::function<void()>& otherwise) {
  Tracer& tracer = Tracer::current();
  const Tracer::Variables variables = tracer.variables();
  const Values before = plain(tracer.valuesOf(variables));
  Tracer::at(condition.where).beginIf(Tracer::operandOf(condition));
  const auto runArm = [&](bool isThen, const std::function<void()>& body) {
    Tracer::at(condition.where).enterArm(isThen);
    if (body) body();
    Tracer::at(condition.where);
    const Values after = plain(tracer.valuesOf(variables));
    tracer.assign(variables, before);
    return after;
  };
  const Values afterThen = runArm(true, then), afterElse = runArm(false, otherwise);

  Tracer::Variables changed;
  std::vector<lang::OptionalOperand> thenValues, elseValues;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (afterThen[i] == before[i] && afterElse[i] == before[i]) continue;
    changed.push_back(variables[i]);
    thenValues.emplace_back(afterThen[i]);
    elseValues.emplace_back(afterElse[i]);
  }
  tracer.assign(changed, Tracer::at(condition.where).endIf(thenValues, elseValues, namesFor(changed.size())));
}

void loop_while(const std::function<tensor()>& condition, const std::function<void()>& body, place where) {
  Tracer& tracer = Tracer::current();
  const Tracer::Variables variables = tracer.variables();
  const Values seen = Tracer::at(where).beginWhile(tracer.valuesOf(variables));
  tracer.assign(variables, seen);
  Value* holds = Tracer::valueOf(condition());
  if (plain(tracer.valuesOf(variables)) != seen) throw UserError(locOf(where), "a loop's condition cannot assign");
  tracer.assign(variables, Tracer::at(where).beginWhileBody(holds));
  body();
  endLoop(variables, where);
}

struct range::State {
  operand start, stop, step;
  int stages;
  Tracer::Variables variables;
  Value* index = nullptr;  // while the body is open
};

range::range(in start, in stop, in step, int num_stages) : state_(new State{start, stop, step, num_stages}) {}

range::~range() {
  if (state_->index) Tracer::spoil(state_->stop.where, "the body of a tl::range cannot `break` or `return`");
}

range::iterator range::begin() {
  auto& [start, stop, step, stages, variables, index] = *state_;
  Tracer& tracer = Tracer::current();
  variables = tracer.variables();
  const Values inside = Tracer::at(stop.where)
                            .beginFor(Tracer::operandOf(start), Tracer::operandOf(stop), Tracer::operandOf(step),
                                      tracer.valuesOf(variables), stages, 0);
  index = inside[0];
  tracer.assign(variables, std::span(inside).subspan(1));
  return {this};
}

tensor range::iterator::operator*() const { return Tracer::wrap(loop->state_->index); }

void range::iterator::operator++() {
  State& state = *std::exchange(loop, nullptr)->state_;
  state.index = nullptr;
  endLoop(state.variables, state.stop.where);
}

}  // namespace tegula::v1::language
