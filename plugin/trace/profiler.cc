#include "plugin/trace/profiler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "plugin/trace/timeline.h"
#include "plugin/trace/trace.h"
#include "tsl/profiler/protobuf/xplane.pb.h"

namespace tenon::trace {
namespace {

namespace xp = ::tensorflow::profiler;

// XProf knows GPUs and TPUs by name, and draws any other device only if it has this prefix.
constexpr char kPlanePrefix[] = "/device:CUSTOM:";

// What XProf lists under a selected event. A field's id is its place here, counted from 1.
constexpr std::pair<const char*, std::string Description::*> kFields[] = {
    {"route", &Description::route},
    {"inputs", &Description::inputs},
    {"outputs", &Description::outputs},
    {"fused", &Description::fused},
    {"multiply_adds", &Description::multiply_adds},
    {"threads", &Description::threads},
};

// One device's part of a profile.
class Plane {
 public:
  Plane(xp::XPlane& plane, const std::string& device_type, int device) : plane_(plane) {
    plane.set_id(device);
    plane.set_name(kPlanePrefix + device_type + ":" + std::to_string(device));
    for (size_t id = 1; id <= std::size(kFields); ++id) {
      xp::XStatMetadata& field = (*plane.mutable_stat_metadata())[id];
      field.set_id(id);
      field.set_name(kFields[id - 1].first);
    }
  }

  void Describe(int number, const Description& description) {
    xp::XEventMetadata& metadata = (*plane_.mutable_event_metadata())[number];
    metadata.set_id(number);
    metadata.set_name(description.node);
    metadata.set_display_name(description.op);
    for (size_t id = 1; id <= std::size(kFields); ++id) {
      const std::string& text = description.*kFields[id - 1].second;
      if (text.empty()) continue;
      xp::XStat& stat = *metadata.add_stats();
      stat.set_metadata_id(id);
      stat.set_str_value(text);
    }
  }

  // Call it in the order in which the events began.
  void Add(const Recording::Event& event) {
    xp::XLine& line = LineFor(event);
    xp::XEvent& added = *line.add_events();
    added.set_metadata_id(event.description);
    added.set_offset_ps((event.start - line.timestamp_ns()) * 1000);
    added.set_duration_ps((event.end - event.start) * 1000);
  }

 private:
  // Events on one line must nest, so asynchronous ops take the first line of theirs that is free.
  xp::XLine& LineFor(const Recording::Event& event) {
    int key = event.thread;
    if (key == Recording::kNoThread) {
      while (busy_until_[key] > event.start) --key;
      busy_until_[key] = event.end;
    }
    xp::XLine*& line = lines_[key];
    if (!line) {
      line = plane_.add_lines();
      line->set_id(lines_.size());
      line->set_name((key < 0 ? "Asynchronous " : "Thread ") + std::to_string(std::abs(key)));
      line->set_timestamp_ns(event.start);
    }
    return *line;
  }

  xp::XPlane& plane_;
  std::map<int, xp::XLine*> lines_;
  std::map<int, int64_t> busy_until_;
};

std::string Serialize(Recording recording, const std::string& device_type) {
  xp::XSpace space;
  std::map<int, Plane> planes;
  std::vector<Plane*> plane_of(recording.descriptions.size() + 1);
  for (const auto& [description, number] : recording.descriptions) {
    const int device = description.device;
    if (!planes.count(device)) planes.try_emplace(device, *space.add_planes(), device_type, device);
    (plane_of[number] = &planes.at(device))->Describe(number, description);
  }
  std::stable_sort(recording.events.begin(), recording.events.end(),
                   [](const auto& a, const auto& b) { return a.start < b.start; });
  for (const Recording::Event& event : recording.events) plane_of[event.description]->Add(event);
  if (recording.dropped) {
    std::fprintf(stderr, "tenon: the profile has the first %zu kernels and lacks %lld more\n",
                 recording.events.size(), static_cast<long long>(recording.dropped));
  }
  return space.SerializeAsString();
}

// TensorFlow takes one profile at a time, so these need no lock.
bool running = false;
std::string& Finished() {
  static auto* serialized = new std::string;
  return *serialized;
}

void Start(const TP_Profiler*, TF_Status*) {
  Finished() = {};
  Timeline::OfProcess().Start();
  if (!std::exchange(running, true)) ++open_traces;
}

void Stop(const TP_Profiler* profiler, TF_Status*) {
  if (!std::exchange(running, false)) return;
  --open_traces;
  Finished() = Serialize(Timeline::OfProcess().Stop(), profiler->device_type);
}

// Called first without a buffer, for the size.
void Collect(const TP_Profiler*, uint8_t* buffer, size_t* size, TF_Status*) {
  if (!buffer) {
    *size = Finished().size();
  } else {
    *size = std::exchange(Finished(), {}).copy(reinterpret_cast<char*>(buffer), *size);
  }
}

}  // namespace

void InitProfiler(TF_ProfilerRegistrationParams* params, const char* device_type) {
  params->profiler->struct_size = TP_PROFILER_STRUCT_SIZE;
  params->profiler->device_type = device_type;
  *params->profiler_fns = {TP_PROFILER_FNS_STRUCT_SIZE, nullptr, Start, Stop, Collect};
  params->destroy_profiler = [](TP_Profiler*) {};
  params->destroy_profiler_fns = [](TP_ProfilerFns*) {};
}

}  // namespace tenon::trace
