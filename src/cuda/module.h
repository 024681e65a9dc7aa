// A kernel loaded on one GPU.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "cuda/module_owner.h"
#include "launch/plan.h"

namespace tegula::cuda {

// A launch in flight, or a captured graph, may outlive it.
class Module {
 public:
  // The image is a cubin, or PTX for the driver to assemble. One that the driver refuses is a UserError of kind
  // Assembler.
  Module(const Gpu& gpu, const std::string& image, const LaunchPlan& plan);

  // Takes one word for each of the plan's parameters and the values of each of its maps. Does not wait.
  void launch(Grid grid, std::span<const uint64_t> arguments, std::span<const TensorMapValues> maps,
              Stream stream) const;

  // Maps host memory for the GPU, for good, and stores its address in a variable of the module. Where the system maps
  // none, the variable stays as it is.
  void pointAtHost(const char* variable, void* memory, size_t bytes) const;

  int registers() const { return attribute(FunctionAttribute::Registers); }
  int localBytes() const { return attribute(FunctionAttribute::LocalBytes); }
  const std::string& report() const { return report_; }  // what the driver's assembler said

 private:
  int attribute(FunctionAttribute which) const;
  ModuleHandle load(const std::string& image);
  Result enqueue(Grid grid, void** arguments, Stream stream) const;

  const Gpu& gpu_;
  LaunchPlan plan_;
  std::optional<ModuleOwner> module_;
  FunctionHandle function_ = nullptr;
  std::string report_;
};

}  // namespace tegula::cuda
