#include "plugin/kernels/random.h"

#include <chrono>
#include <cstdio>
#include <cstring>
#include <utility>

#include "plugin/compute/philox.h"

namespace tenon::kernels {

Step UniformStep(const Shape& shape) {
  return {DType::kFloat32, shape, [count = ElementCount(shape)](const Call& call) {
            RandomUniform(call.workers, Philox::From(call.inputs[0], call.inputs[1]), count,
                          call.floats());
            return true;
          }};
}

RandomStream::RandomStream(const ir::Node& node)
    : key(node.Get<int64_t>("seed")), upper_counter(node.Get<int64_t>("seed2")) {
  if (key || upper_counter) return;
  // std::random_device would link in instructions that the oldest CPUs lack.
  upper_counter = std::chrono::system_clock::now().time_since_epoch().count();
  if (std::FILE* const entropy = std::fopen("/dev/urandom", "re")) {
    if (std::fread(&key, sizeof key, 1, entropy) != 1) key = 0;
    std::fclose(entropy);
  }
}

Step ReserveStep(std::shared_ptr<RandomStream> stream, int64_t count) {
  // TensorFlow sets this many values of the counter aside for each float.
  constexpr unsigned __int128 kCountsPerFloat = 256;
  return {DType::kUint64, {3}, [stream = std::move(stream), count](const Call& call) {
            const unsigned __int128 counter =
                (static_cast<unsigned __int128>(stream->upper_counter) << 64) +
                kCountsPerFloat * stream->drawn.fetch_add(count);
            auto* const words = static_cast<uint64_t*>(call.output);
            words[0] = stream->key;
            std::memcpy(words + 1, &counter, sizeof counter);
            return true;
          }};
}

}  // namespace tenon::kernels
