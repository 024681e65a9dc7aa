// Chooses what turns a kernel's PTX into machine code: one of the machine's ptxas, or the driver.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compile/assemble.h"

namespace tegula {

class Stages;

// Settings are read once, at construction.
class Assemblers {
 public:
  // With `ptxas`, or else TEGULA_PTXAS_PATH, there is no other ptxas.
  Assemblers(const std::string& ptxas, std::vector<std::string> toolFolders);

  const std::string& chosenPtxas() const { return chosen_; }

  // In the order in which they are tried. Dated ones come late, and those that are too new for the driver last.
  std::vector<std::string> ptxases() const;

  // Whether there is some ptxas, and each is of an earlier release of CUDA than this one, given as in 12080.
  bool eachPtxasPredates(int release) const;

  // Whether all that could give the GPU its code is of an earlier release, the driver included.
  bool allForGpuPredate(int release) const;

  // By the first ptxas that takes the PTX.
  const Assembly& assemble(Stages& stages) const;

  // What a GPU would be given first, if that can be told without the driver's assembler.
  const Assembly* likelyAssembly(Stages& stages) const;

  // Offers `load` the cubin of each ptxas and then the PTX, until it takes one. It refuses by a UserError of kind
  // Assembler. Gives the assembly that was taken, or null for the PTX.
  const Assembly* offer(Stages& stages, const std::function<void(const std::string& image)>& load) const;

 private:
  // Calls `takes` with each ptxas in turn, until it gives true. Mostly only the first is then asked for its version.
  bool anyPtxas(const std::function<bool(const std::string& ptxas)>& takes) const;
  bool isWorthLoading(const std::string& ptxas, const Target& target) const;

  std::string only_;  // "ptxas", "driver", or empty for both
  std::string chosen_;
  std::vector<std::string> toolFolders_;
};

// Whether this machine's driver cannot load what that ptxas makes, which is so where ptxas is of a later major version.
bool isTooNewForDriver(const std::string& ptxas);

// The Python package whose ptxas suits this machine's driver.
std::string ptxasPackage();

}  // namespace tegula
