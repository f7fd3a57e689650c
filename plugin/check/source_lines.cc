#include "plugin/check/source_lines.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <string_view>

namespace tenon::check {
namespace {

// Returns what the program prints, which is nothing if there is no such program.
std::string OutputOf(const char* const* arguments) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child;
  const bool started = posix_spawnp(&child, arguments[0], &actions, nullptr,
                                    const_cast<char* const*>(arguments), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string text;
  char piece[512];
  for (ssize_t count; (count = read(ends[0], piece, sizeof piece)) > 0;) text.append(piece, count);
  close(ends[0]);
  if (started) waitpid(child, nullptr, 0);
  return text;
}

// Each line of `text` is a place, the innermost first. An unknown one has `?` or 0 for its number.
std::string ChooseLine(std::string_view text) {
  std::string_view chosen;
  for (size_t end; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1)) {
    const std::string_view place = text.substr(0, std::min(end, text.find(" (discriminator")));
    const std::string_view number = place.substr(place.rfind(':') + 1);
    if (number.empty() || !std::isdigit(number[0]) || number == "0") continue;
    chosen = place;
    if (place.find("/include/") == place.npos) break;
  }
  constexpr std::string_view kBazelsRoot = "/proc/self/cwd/";
  return std::string(chosen.substr(chosen.rfind(kBazelsRoot, 0) == 0 ? kBazelsRoot.size() : 0));
}

}  // namespace

std::string SourceLine(const std::string& library, const std::string& offset) {
  // An old binutils cannot read what a new clang writes.
  for (const char* program : {"llvm-addr2line", "addr2line"}) {
    const char* const arguments[] = {program, "-i", "-e", library.c_str(), offset.c_str(), nullptr};
    if (std::string line = ChooseLine(OutputOf(arguments)); !line.empty()) return line;
  }
  return "";
}

}  // namespace tenon::check
