// The core's entry points: TensorFlow's, which the loader forwards, and the Python package's.

#include <cstring>
#include <string>

#include "plugin/check/adapter.h"
#include "plugin/compute/gemm_inner.h"
#include "plugin/compute/isa.h"
#include "plugin/compute/peak.h"
#include "plugin/compute/winograd.h"
#include "plugin/device/device.h"
#include "plugin/device/stream_executor.h"
#include "plugin/host/xla.h"
#include "plugin/placement/passes.h"
#include "plugin/plan/rules.h"
#include "plugin/runtime/dlpack.h"
#include "plugin/settings/settings.h"
#include "plugin/tensorflow/executor.h"
#include "plugin/tensorflow/kernels.h"
#include "plugin/tensorflow/optimizer.h"
#include "plugin/trace/profiler.h"
#include "plugin/trace/timeline.h"
#include "plugin/trace/trace.h"

namespace {

// Copies what fits, and returns the size that the whole text needs.
size_t Return(const std::string& text, char* buffer, size_t size) {
  text.copy(buffer, size);
  return text.size();
}

}  // namespace

extern "C" {

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  tenon::SelectIsa(tenon::ChoiceSetting("TENON_ISA", tenon::SupportedIsas()));
  const bool uses_winograd = tenon::ChoiceSetting("TENON_WINOGRAD", {"on", "off"}) == "on";
  tenon::Winograd::SetEnabled(uses_winograd);
  tenon::gemm::EnableInnerProduct(uses_winograd &&
                                  tenon::HasExtension(tenon::Extension::kSpareAdders));
  tenon::check::StartIfAsked();
  const bool is_profiled = tenon::trace::TraceProcessIfAsked();
  tenon::InitPlatform(params, status);
  tenon::RegisterDeviceFactory(/*always_watch_cpus=*/is_profiled || tenon::check::enabled);
  tenon::placement::RegisterPasses();
  tenon::RegisterOptimizer();
  tenon::RegisterExecutor();
}

void TF_InitKernel() {
  tenon::RegisterKernels();
  tenon::RegisterXlaRoute();
}

void TF_InitProfiler(TF_ProfilerRegistrationParams* params, TF_Status*) {
  tenon::trace::InitProfiler(params, tenon::kDeviceType);
}

void tenon_adopt_kernels() { tenon::RegisterKernels(); }

void tenon_set_converting_private_copy(bool value) { tenon::converting_private_copy = value; }
void tenon_watch_export(tenon::ManagedTensor* tensor) { tenon::WatchExport(tensor); }

void tenon_trace_open() { ++tenon::trace::open_traces; }
void tenon_trace_close() { --tenon::trace::open_traces; }
void tenon_timeline_include_cpu(bool value) { tenon::trace::timeline_includes_cpu = value; }
size_t tenon_trace_totals(char* buffer, size_t size) {
  return Return(tenon::trace::Totals(), buffer, size);
}

size_t tenon_isa(char* buffer, size_t size) { return Return(tenon::RunningIsa(), buffer, size); }

size_t tenon_tuned_ops(char* buffer, size_t size) {
  std::string lines;
  for (const std::string& op : tenon::plan::SingleOps()) lines += op + "\n";
  return Return(lines, buffer, size);
}

int tenon_has_rule(const char* op) { return tenon::plan::HasRule(op); }

double tenon_peak_flops(int threads, double seconds) {
  return tenon::MeasurePeak(threads, seconds);
}

}  // extern "C"
