// Include before any Highway header: limits Highway to the targets that Tenon ships.
//
// A file of SIMD code includes itself once for each target, through hwy/foreach_target.h, and
// calls the copy for the selected instruction set through HWY_DYNAMIC_DISPATCH.

#ifndef TENON_PLUGIN_COMPUTE_SIMD_H_
#define TENON_PLUGIN_COMPUTE_SIMD_H_

#if defined(__x86_64__)
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))
#elif defined(__aarch64__)
#define HWY_DISABLED_TARGETS (~(HWY_NEON_WITHOUT_AES | HWY_SVE))
#else
#error "Tenon has no instruction sets for this architecture"
#endif

// Without these, Highway's AVX2 and AVX-512 code would also require AES.
#define HWY_DISABLE_PCLMUL_AES

#endif  // TENON_PLUGIN_COMPUTE_SIMD_H_
