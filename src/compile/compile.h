// The way from tile IR to PTX.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "launch/plan.h"
#include "target/target.h"

namespace tegula {

class Function;

// Where things are on this machine. None of it is part of a kernel's identity.
struct Installation {
  std::string cacheFolder;               // empty for none
  std::string nvrtcPath;                 // empty to search
  std::vector<std::string> toolFolders;  // where Python packages keep NVIDIA's programs and libraries
};

struct CompileOptions {
  int numWarps = 4;
  int numStages = 3;
  int maxRegisters = 0;  // for each thread; 0 leaves it to the assembler
  bool fuseFloats = true;
  bool cooperative = false;
  bool dependentLaunch = false;
  bool plain = false;                // the variant without guards, which any launcher can call
  bool verifyEachPass = false;       // else only before the first and after the last
  std::vector<std::string> skipped;  // optional passes to leave out, or single choices of theirs (Guard::choice)
  int residentPrograms = 1;          // that must fit on a multiprocessor together, if any code lets them
  Installation installation;
};

// Runs only the first passes, which leave no op that is Composite.
void expandComposites(Function& function);

// Runs the passes that know no GPU. The result is the `.tile` stage, which is what `cpu` runs.
void optimize(Function& function, const CompileOptions& options);

struct GpuProgram {
  std::string sched, ptx;
  LaunchPlan plan;       // has the function's parameters, in order
  int maxRegisters = 0;  // what the emitter was given, beside the plan
  std::string choices;   // the schedule's plan, as text; empty for an edited program
};

// Takes optimized tile IR, and leaves it as it is. Safe to call from several threads.
GpuProgram lowerForGpu(const Function& tile, const Target& target, const CompileOptions& options);

// How many of the kernel's programs a multiprocessor has the threads for.
int mostResidentPrograms(const Target& target, const CompileOptions& options);

// Runs the one pass of this name, of either half of the pipeline.
void runPass(std::string_view name, Function& function, const Target& target, const CompileOptions& options);

// Runs passes on tile IR: first the expansions, then those that know no GPU, in the order given. The GPU's passes
// depend on each other, so they run in the pipeline's order, along with the required ones that come before them.
void runNamedPasses(std::span<const std::string> names, Function& function, const Target& target,
                    const CompileOptions& options);

// Is told the plans at the start, with an empty name, and after each pass.
using PassWatcher = std::function<void(std::string_view pass, const std::string& plan, const LaunchPlan& launch)>;

// Runs all the GPU's passes on optimized tile IR, once: it takes no fewer stages if shared memory runs out.
void watchGpuPasses(Function& function, const Target& target, const CompileOptions& options, const PassWatcher& watch);

std::vector<std::string_view> passNames();

}  // namespace tegula
