// `tenon build` includes this before every source. It compiles with hidden visibility, and
// TensorFlow's headers declare a plugin's entry points with no visibility of their own. A
// definition takes both its visibility and its C linkage from these declarations.

#ifndef TENSORFLOW_TENON_CLI_ENTRY_POINTS_H_
#define TENSORFLOW_TENON_CLI_ENTRY_POINTS_H_
#ifdef __cplusplus

struct PJRT_Api;
struct SE_PlatformRegistrationParams;
struct TFNPD_Api;
struct TFNPD_PluginParams;
struct TF_ProfilerRegistrationParams;
struct TP_OptimizerRegistrationParams;
struct TSL_Status;

#define TENON_ENTRY_POINT extern "C" __attribute__((visibility("default")))
TENON_ENTRY_POINT void SE_InitPlugin(SE_PlatformRegistrationParams*, TSL_Status*);
TENON_ENTRY_POINT void TF_InitGraph(TP_OptimizerRegistrationParams*, TSL_Status*);
TENON_ENTRY_POINT void TF_InitKernel();
TENON_ENTRY_POINT void TF_InitProfiler(TF_ProfilerRegistrationParams*, TSL_Status*);
TENON_ENTRY_POINT const TFNPD_Api* TFNPD_InitPlugin(TFNPD_PluginParams*, TSL_Status*);
TENON_ENTRY_POINT const PJRT_Api* GetPjrtApi();
#undef TENON_ENTRY_POINT

#endif  // __cplusplus
#endif  // TENSORFLOW_TENON_CLI_ENTRY_POINTS_H_
