// The ops of other authors' libraries, of which nothing may be assumed.

#ifndef TENON_PLUGIN_DEVICE_FOREIGN_OPS_H_
#define TENON_PLUGIN_DEVICE_FOREIGN_OPS_H_

#include <string>
#include <string_view>
#include <vector>

namespace tenon {

// Both are thread-safe, and asking takes no lock.
void AddForeignOps(const std::vector<std::string>& ops);
bool IsForeignOp(std::string_view op);

}  // namespace tenon

#endif  // TENON_PLUGIN_DEVICE_FOREIGN_OPS_H_
