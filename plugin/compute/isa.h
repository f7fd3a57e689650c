// Chooses the instruction set that all tuned kernels run on.

#ifndef TENON_PLUGIN_COMPUTE_ISA_H_
#define TENON_PLUGIN_COMPUTE_ISA_H_

#include <string>
#include <vector>

namespace tenon {

// Kernels use at most this many floats of a vector, which bounds their buffers on the stack.
inline constexpr int kMaxLanes = 16;

// The instruction sets that this CPU and its operating system can run, best first.
std::vector<std::string> SupportedIsas();

// Selects one of SupportedIsas(), the first by default. No kernel may be running, and packed
// matrices made before are void.
void SelectIsa(const std::string& name);

// Instructions that only some CPUs with an instruction set have.
enum class Extension {
  kInt8Dots,       // AVX-512 VNNI, or Arm's dot products.
  kAvxVnni,        // The same for AVX2.
  kBFloat16Dots,   // AVX-512 BF16, or Arm's.
  kBFloat16Tiles,  // AMX, which only oneDNN uses.
  kFloat16Tiles,
  kSpareAdders,  // Two vector adders that run beside two multiply-adds, as on AMD's Zen 5.
};
bool HasExtension(Extension extension);

// The instruction set that a call through Highway's dispatch really reaches.
std::string RunningIsa();

}  // namespace tenon

#endif  // TENON_PLUGIN_COMPUTE_ISA_H_
