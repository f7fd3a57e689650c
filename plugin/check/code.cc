#include "plugin/check/code.h"

#include <cxxabi.h>
#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <vector>

namespace tenon::check {
namespace {

constexpr size_t kLongestName = 200;

struct Place {
  uintptr_t address;
  std::string library;
  uintptr_t offset = 0;
};

// dladdr would search all of TensorFlow's symbols.
Place Locate(const void* address) {
  Place place{reinterpret_cast<uintptr_t>(address)};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* argument) {
        Place& place = *static_cast<Place*>(argument);
        const uintptr_t offset = place.address - info->dlpi_addr;
        for (int i = 0; i < info->dlpi_phnum; ++i) {
          const auto& segment = info->dlpi_phdr[i];
          if (segment.p_type != PT_LOAD || offset - segment.p_vaddr >= segment.p_memsz) continue;
          place.library = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
          place.offset = offset;
          return 1;
        }
        return 0;
      },
      &place);
  return place;
}

// Returns fewer than `count` if the file ends.
template <typename T>
std::vector<T> Read(FILE* file, uint64_t offset, uint64_t count) {
  std::vector<T> items(std::min<uint64_t>(count, 1 << 22));
  const bool found = std::fseek(file, offset, SEEK_SET) == 0;
  items.resize(found ? std::fread(items.data(), sizeof(T), items.size(), file) : 0);
  return items;
}

std::string SymbolAt(const Place& place) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(place.library.c_str(), "rbe"),
                                                   std::fclose);
  const auto header = file ? Read<Elf64_Ehdr>(file.get(), 0, 1) : std::vector<Elf64_Ehdr>();
  if (header.empty()) return "";
  const auto sections = Read<Elf64_Shdr>(file.get(), header[0].e_shoff, header[0].e_shnum);
  for (const Elf64_Shdr& table : sections) {
    const bool has_symbols = table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM;
    if (!has_symbols || table.sh_link >= sections.size()) continue;
    const uint64_t count = table.sh_size / sizeof(Elf64_Sym);
    for (const Elf64_Sym& symbol : Read<Elf64_Sym>(file.get(), table.sh_offset, count)) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      if (place.offset - symbol.st_value >= symbol.st_size) continue;
      const auto name =
          Read<char>(file.get(), sections[table.sh_link].sh_offset + symbol.st_name, 1000);
      return {name.begin(), std::find(name.begin(), name.end(), '\0')};
    }
  }
  return "";
}

}  // namespace

std::string LibraryAt(const void* address) { return Locate(address).library; }

std::string DescribeCode(const void* address) {
  const Place place = Locate(address);
  char offset[32];
  std::snprintf(offset, sizeof offset, "%#zx",
                place.library.empty() ? place.address : place.offset);
  if (place.library.empty()) return std::string(offset) + ", outside any library";
  std::string name = SymbolAt(place);
  if (name.rfind("_Z", 0) == 0) {
    char* plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
    if (plain) name = plain;
    std::free(plain);
  }
  if (name.size() > kLongestName) name = name.substr(0, kLongestName) + "...";
  return (name.empty() ? "an unnamed function" : name) + " in " +
         place.library.substr(place.library.rfind('/') + 1) + "+" + offset;
}

}  // namespace tenon::check
