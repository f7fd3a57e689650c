#include "plugin/compute/isa.h"

#include "plugin/compute/simd.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#else
#include <cpuid.h>
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/isa.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
int64_t Target() { return HWY_TARGET; }
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {
namespace {

HWY_EXPORT(Target);

struct Isa {
  const char* name;
  int64_t target;
};

#if defined(__x86_64__)
static_assert(HWY_TARGETS == (HWY_SSE2 | HWY_AVX2 | HWY_AVX3));

std::vector<Isa> Supported() {
  std::vector<Isa> isas;
  // These also check that the operating system saves the registers.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) isas.push_back({"avx512", HWY_AVX3});
  if (__builtin_cpu_supports("x86-64-v3")) isas.push_back({"avx2", HWY_AVX2});
  isas.push_back({"sse2", HWY_SSE2});
  return isas;
}

// No bit of CPUID says so. Earlier Zen cores have such adders too, but have not been timed.
bool HasSpareAdders() {
  constexpr unsigned kZen5 = 0x1a;
  unsigned version = 0, unused;
  __get_cpuid(1, &version, &unused, &unused, &unused);
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") && (version >> 8 & 0xf) + (version >> 20 & 0xff) >= kZen5;
}

// By Extension. The bits are those of CPUID's leaf 7.
std::vector<bool> Extensions() {
  unsigned first[4] = {}, second[4] = {};
  __get_cpuid_count(7, 0, &first[0], &first[1], &first[2], &first[3]);
  if (first[0] >= 1) __get_cpuid_count(7, 1, &second[0], &second[1], &second[2], &second[3]);
  const auto has = [](unsigned bits, int bit) -> bool { return bits >> bit & 1; };
  return {has(first[2], 11), has(second[0], 4),  has(second[0], 5),
          has(first[3], 22), has(second[0], 21), HasSpareAdders()};
}
#else
// An older compiler makes Highway drop SVE without a word.
static_assert(HWY_TARGETS == (HWY_NEON_WITHOUT_AES | HWY_SVE));

std::vector<Isa> Supported() {
  constexpr unsigned long kHasSve = 1 << 22;  // HWCAP_SVE, which glibc 2.17 does not name.
  std::vector<Isa> isas;
  if (getauxval(AT_HWCAP) & kHasSve) isas.push_back({"sve", HWY_SVE});
  isas.push_back({"neon", HWY_NEON_WITHOUT_AES});
  return isas;
}

std::vector<bool> Extensions() {
  constexpr unsigned long kMoreCapabilities = 26, kHasDots = 1 << 20, kHasBFloat16 = 1 << 14;
  return {(getauxval(AT_HWCAP) & kHasDots) != 0,
          false,
          (getauxval(kMoreCapabilities) & kHasBFloat16) != 0,
          false,
          false,
          false};
}
#endif

}  // namespace

std::vector<std::string> SupportedIsas() {
  std::vector<std::string> names;
  for (const Isa& isa : Supported()) names.push_back(isa.name);
  return names;
}

void SelectIsa(const std::string& name) {
  for (const Isa& isa : Supported()) {
    if (name == isa.name) hwy::GetChosenTarget().Update(isa.target);
  }
}

bool HasExtension(Extension extension) {
  static const auto* const kExtensions = new std::vector<bool>(Extensions());
  return (*kExtensions)[static_cast<int>(extension)];
}

std::string RunningIsa() {
  for (const Isa& isa : Supported()) {
    if (HWY_DYNAMIC_DISPATCH(Target)() == isa.target) return isa.name;
  }
  return "unknown";
}

}  // namespace tenon

// The two functions of libhwy that dispatch needs. TensorFlow exports its own, so these stay
// hidden.
namespace hwy {

int64_t SupportedTargets() { return tenon::Supported().front().target; }

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
#endif  // HWY_ONCE
