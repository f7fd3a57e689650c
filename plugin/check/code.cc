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

#include "plugin/check/source_lines.h"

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

// The sections of a library's file. One that cannot be read has none.
class Sections {
 public:
  explicit Sections(const std::string& path) : file_(std::fopen(path.c_str(), "rbe"), std::fclose) {
    const auto header = file_ ? Read<Elf64_Ehdr>(file_.get(), 0, 1) : std::vector<Elf64_Ehdr>();
    if (header.empty()) return;
    sections_ = Read<Elf64_Shdr>(file_.get(), header[0].e_shoff, header[0].e_shnum);
    names_ = header[0].e_shstrndx;
  }

  bool Has(const std::string& name) const {
    return std::any_of(sections_.begin(), sections_.end(), [&](const Elf64_Shdr& section) {
      return String(names_, section.sh_name) == name;
    });
  }

  std::string FunctionAt(uintptr_t offset) const {
    for (const Elf64_Shdr& table : sections_) {
      if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) continue;
      const uint64_t count = table.sh_size / sizeof(Elf64_Sym);
      for (const Elf64_Sym& symbol : Read<Elf64_Sym>(file_.get(), table.sh_offset, count)) {
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && offset - symbol.st_value < symbol.st_size)
          return String(table.sh_link, symbol.st_name);
      }
    }
    return "";
  }

 private:
  std::string String(size_t table, uint64_t offset) const {
    if (table >= sections_.size()) return "";
    const auto text = Read<char>(file_.get(), sections_[table].sh_offset + offset, 1000);
    return {text.begin(), std::find(text.begin(), text.end(), '\0')};
  }

  const std::unique_ptr<FILE, int (*)(FILE*)> file_;
  std::vector<Elf64_Shdr> sections_;
  size_t names_ = 0;  // The section that holds the sections' names.
};

}  // namespace

std::string LibraryAt(const void* address) { return Locate(address).library; }

std::string DescribeCode(const void* address) {
  const Place place = Locate(address);
  char offset[32];
  std::snprintf(offset, sizeof offset, "%#zx",
                place.library.empty() ? place.address : place.offset);
  if (place.library.empty()) return std::string(offset) + ", outside any library";
  const Sections sections(place.library);
  std::string name = sections.FunctionAt(place.offset);
  if (name.rfind("_Z", 0) == 0) {
    char* plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
    if (plain) name = plain;
    std::free(plain);
  }
  if (name.size() > kLongestName) name = name.substr(0, kLongestName) + "...";
  const std::string line = sections.Has(".debug_line") ? SourceLine(place.library, offset) : "";
  return (name.empty() ? "an unnamed function" : name) + " in " +
         place.library.substr(place.library.rfind('/') + 1) + "+" + offset +
         (line.empty() ? "" : " at " + line);
}

}  // namespace tenon::check
