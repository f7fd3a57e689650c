// The one library in site-packages/tensorflow-plugins/. TensorFlow loads it at import, and a
// plugin that fails there takes the import down. So this file is C, needs no symbol of
// TensorFlow's, and either forwards each entry point to the core built for the running release
// or stands down. loader.bzl defines the PLUGIN_ macros.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/loader/stand_down.h"

#define LOADER "lib" PLUGIN_NAME "_loader.so"
#define CORE "lib" PLUGIN_NAME "_core.so"
#define IN_CORE(entry_point) ((__typeof__(&entry_point))dlsym(core, #entry_point))

// The core that serves the current round of entry points, or NULL. A round starts with
// SE_InitPlugin, and TensorFlow makes one for each path by which it reaches this file.
static void* core;

__attribute__((format(printf, 1, 2))) static void* Decline(const char* format, ...) {
  char reason[2 * PATH_MAX];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  fprintf(stderr, PLUGIN_NAME ": %s\n", reason);
  return NULL;
}

// Looks in a library that is already loaded. Python loads libraries with RTLD_LOCAL, so
// RTLD_DEFAULT would not find their symbols.
static void* FindLoaded(const char* library, const char* symbol) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle ? dlsym(handle, symbol) : NULL;
}

static bool IsSupported(int major, int minor) {
  char word[32];
  snprintf(word, sizeof word, " %d.%d ", major, minor);
  return strstr(" " PLUGIN_RELEASES " ", word) != NULL;
}

// A plugin with a setting for this links a definition of its own.
__attribute__((weak)) bool PluginIsSwitchedOff(void) { return false; }

static void* OpenCore(void) {
  Dl_info self, first;
  if (!dladdr(&core, &self)) return Decline("off: the loader cannot find its own file");
  if (dladdr(FindLoaded(LOADER, "SE_InitPlugin"), &first) && first.dli_fbase != self.dli_fbase) {
    // If the first copy stood down, it has already said why.
    if (!FindLoaded(CORE, "SE_InitPlugin")) return NULL;
    return Decline("installed twice; using %s, so uninstall %s", first.dli_fname, self.dli_fname);
  }
  if (PluginIsSwitchedOff()) return NULL;

  const char* (*version)(void) = FindLoaded("libtensorflow_cc.so.2", "TF_Version");
  int major, minor;
  if (!version || sscanf(version(), "%d.%d", &major, &minor) != 2 || !IsSupported(major, minor)) {
    return Decline("off: TensorFlow %s is not supported; install one of these releases: %s",
                   version ? version() : "of unknown version", PLUGIN_RELEASES);
  }
  char path[PATH_MAX];
  const char* slash = strrchr(self.dli_fname, '/');
  snprintf(path, sizeof path, "%.*s../" PLUGIN_PACKAGE "/lib/%d.%d/" CORE,
           slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname, major, minor);
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    return Decline(
        "off: cannot load the core for TensorFlow %s (%s); reinstall " PLUGIN_DISTRIBUTION,
        version(), dlerror());
  }
  return library;
}

void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* status) {
  static bool reached;  // A second round, through a lib64 link for one, must not register again.
  core = reached ? NULL : OpenCore();
  reached = true;
  (core ? IN_CORE(SE_InitPlugin) : StandDownPlatform)(params, status);
}

void TF_InitKernel(void) {
  if (core) IN_CORE(TF_InitKernel)();
}

void TF_InitProfiler(TF_ProfilerRegistrationParams* params, TF_Status* status) {
  (core && IN_CORE(TF_InitProfiler) ? IN_CORE(TF_InitProfiler) : StandDownProfiler)(params, status);
}
