// One vector of channels goes along a whole row, which is too far between loads for the hardware
// to fetch ahead. So each pixel asks for a line that will be needed later.

#include "plugin/compute/depthwise3.h"

#include "plugin/compute/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugin/compute/depthwise3.cc"
#include "hwy/foreach_target.h"
#include "plugin/compute/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::HWY_NAMESPACE {
namespace {

using hn::Add, hn::MulAdd;

alignas(64) constexpr float kZeros[kMaxLanes] = {};

// Images of no more floats are a band or a slice, and as a rule are in the second-level cache.
constexpr int64_t kCached = 256 << 10;

// How far ahead to fetch. From memory, the pixel that is `below` comes in time. From the cache it
// would be evicted again before its use, so there it is the pixel's next line of channels.
int64_t Distance(const Window& w, int64_t below) {
  return w.batch * w.input_pixels() * w.channels <= kCached ? 16 : below;
}

// One row of an image, whose pixels are `step` apart. A row of padding reads as zeros.
struct Row {
  Row(const float* images, const Extent& down, int64_t width, int64_t channels, int64_t image,
      int64_t y) {
    if (y < 0 || y >= down.input) return;
    data = images + (image * down.input + y) * width * channels, step = channels;
  }
  HWY_INLINE Row From(int64_t channel) const {
    Row row = *this;
    if (step) row.data += channel;
    return row;
  }

  const float* data = kZeros;
  int64_t step = 0;
};

// The three rows that an output row sees, read column by column from the first of the padding.
template <int kStride>
class Columns {
 public:
  HWY_INLINE Columns(const Window& w, const float* input, int64_t image, int64_t y)
      : top_(input, w.y, w.x.input, w.channels, image, w.y.First(y)),
        middle_(input, w.y, w.x.input, w.channels, image, w.y.First(y) + 1),
        bottom_(input, w.y, w.x.input, w.channels, image, w.y.First(y) + 2),
        width_(w.x.input),
        ahead_(Distance(w, w.x.input * w.channels)),
        x_(-w.x.before) {
    if (x_ <= 0) return;
    for (Row* row : {&top_, &middle_, &bottom_}) row->data += x_ * row->step;
  }

  HWY_INLINE Columns From(int64_t channel) const {
    Columns other = *this;
    other.top_ = top_.From(channel);
    other.middle_ = middle_.From(channel);
    other.bottom_ = bottom_.From(channel);
    return other;
  }

  // Calls `use(top, middle, bottom)`, unless the column is padding.
  template <typename Access, typename Use>
  HWY_INLINE void Next(Access access, Use use) {
    if (HWY_UNLIKELY(static_cast<uint64_t>(x_++) >= static_cast<uint64_t>(width_))) return;
    for (int row = 1; row <= kStride; ++row) Prefetch(bottom_.data, row * ahead_);
    use(access.Load(top_.data), access.Load(middle_.data), access.Load(bottom_.data));
    top_.data += top_.step, middle_.data += middle_.step, bottom_.data += bottom_.step;
  }

 private:
  Row top_, middle_, bottom_;
  const int64_t width_, ahead_;
  int64_t x_;
};

// What an epilogue does while the result is in a register. Testing for each term at each pixel
// would take as long as the convolution, so an absent term is a number that changes nothing.
enum class Terms { kNone, kAffine, kAffineAndRelu };

template <int kStride, Terms kTerms>
void ConvolveRows(const Window& w, const float* input, const float* filter, int64_t step_y,
                  int64_t step_x, const Epilogue& e, Destination out, int64_t begin, int64_t end) {
  const int64_t ahead = Distance(w, out.row);
  for (int64_t i = begin; i < end; ++i) {
    const int64_t image = i / w.y.output, y = i % w.y.output;
    const Columns<kStride> rows(w, input, image, y);
    ForEachVector(w.channels, [&](int64_t j, auto access) TENON_INLINE {
      const auto tap = [&](int ty, int tx) TENON_INLINE {
        return access.Load(filter + ty * step_y + tx * step_x + j);
      };
      const V w00 = tap(0, 0), w01 = tap(0, 1), w02 = tap(0, 2), w10 = tap(1, 0), w11 = tap(1, 1),
              w12 = tap(1, 2), w20 = tap(2, 0), w21 = tap(2, 1), w22 = tap(2, 2);
      const auto term = [&](const float* data, float otherwise) TENON_INLINE {
        return data ? access.Load(data + j) : Splat(otherwise);
      };
      const V bias = e.center ? hn::Neg(access.Load(e.center + j)) : term(e.bias, -0.f);
      const V scale = term(e.scale, 1), shift = term(e.shift, -0.f), high = Splat(e.high);
      // The outputs for which the next column is the first, the second and the third.
      V first = hn::Zero(D()), second = first, third = first;
      Columns<kStride> columns = rows.From(j);
      const auto step = [&](bool opens, bool continues, bool closes) TENON_INLINE {
        third = second, second = first, first = hn::Zero(D());
        columns.Next(access, [&](V a, V b, V c) TENON_INLINE {
          if (opens) first = MulAdd(c, w20, MulAdd(b, w10, hn::Mul(a, w00)));
          if (continues) second = MulAdd(c, w21, MulAdd(b, w11, MulAdd(a, w01, second)));
          if (closes) third = MulAdd(c, w22, MulAdd(b, w12, MulAdd(a, w02, third)));
        });
      };
      step(true, false, false);
      if (kStride == 1) step(true, true, false);
      float* to = out.data + image * out.image + y * out.row + j;
#pragma clang loop unroll(disable)
      for (int64_t left = w.x.output; left > 0; --left, to += out.pixel) {
        if (kStride == 2) step(false, true, false);
        step(true, kStride == 1, true);
        Prefetch(to, ahead);
        if (kTerms != Terms::kNone) third = Add(hn::Mul(Add(third, bias), scale), shift);
        access.Store(kTerms == Terms::kAffineAndRelu ? Rectify(third, high) : third, to);
      }
    });
  }
}

template <Terms kTerms>
auto ForStride(const Window& w) {
  return w.x.stride == 1 ? ConvolveRows<1, kTerms> : ConvolveRows<2, kTerms>;
}

void Convolve3(const Window& w, const float* input, const float* filter, int64_t step_y,
               int64_t step_x, const Epilogue& e, const Destination& out, int64_t begin,
               int64_t end) {
  if (!e.addend && !e.residual && !(e.bias && e.center)) {
    const auto rows = e.clamps()      ? ForStride<Terms::kAffineAndRelu>(w)
                      : e.has_terms() ? ForStride<Terms::kAffine>(w)
                                      : ForStride<Terms::kNone>(w);
    return rows(w, input, filter, step_y, step_x, e, out, begin, end);
  }
  for (int64_t i = begin; i < end; ++i) {
    ForStride<Terms::kNone>(w)(w, input, filter, step_y, step_x, {}, out, i, i + 1);
    int64_t pixel = i / w.y.output * out.image + i % w.y.output * out.row;
    for (int64_t x = 0; x < w.x.output; ++x, pixel += out.pixel) {
      ForEachVector(w.channels, [&](int64_t j, auto access) TENON_INLINE {
        float* const to = out.data + pixel + j;
        access.Store(Finish(access.Load(to), e, pixel + j, j, access), to);
      });
    }
  }
}

template <int kStride>
void SumRows(const Window& w, const float* input, const float* gradient, float* sums, int64_t begin,
             int64_t end) {
  const int64_t c = w.channels, row = w.x.output * c;
  // Short rows go several at a time, to repay loading and storing the sums.
  const int64_t band = std::max<int64_t>(1, 24 / w.x.output), ahead = Distance(w, band * row);
  std::fill_n(sums, 9 * c, 0.f);
  for (int64_t top = begin; top < end; top += band) {
    const int64_t first_image = top / w.y.output, first_y = top % w.y.output;
    ForEachVector(c, [&](int64_t j, auto access) TENON_INLINE {
      const V zero = hn::Zero(D());
      V s00 = zero, s01 = zero, s02 = zero, s10 = zero, s11 = zero, s12 = zero, s20 = zero,
        s21 = zero, s22 = zero;
      int64_t image = first_image, y = first_y;
      for (int64_t i = top; i < std::min(top + band, end); ++i) {
        // The gradients of the outputs for which the next column is the first, second and third.
        V first = zero, second = zero, third = zero;
        Columns<kStride> columns = Columns<kStride>(w, input, image, y).From(j);
        const auto step = [&](V next, bool opens, bool continues, bool closes) TENON_INLINE {
          third = second, second = first, first = next;
          columns.Next(access, [&](V a, V b, V c) TENON_INLINE {
            const auto add = [&](V g, V& s0, V& s1, V& s2) TENON_INLINE {
              s0 = MulAdd(a, g, s0), s1 = MulAdd(b, g, s1), s2 = MulAdd(c, g, s2);
            };
            if (opens) add(first, s00, s10, s20);
            if (continues) add(second, s01, s11, s21);
            if (closes) add(third, s02, s12, s22);
          });
        };
#pragma clang loop unroll(disable)
        for (const float *from = gradient + i * row + j, *last = from + row; from < last;
             from += c) {
          Prefetch(from, ahead);
          step(access.Load(from), true, kStride == 1, true);
          if (kStride == 2) step(zero, false, true, false);
        }
        if (kStride == 1) step(zero, false, true, true);
        step(zero, false, false, true);
        if (++y == w.y.output) y = 0, ++image;
      }
      float* to = sums + j;
      const auto add = [&](V sum) TENON_INLINE {
        access.Store(Add(access.Load(to), sum), to);
        to += c;
      };
      add(s00), add(s01), add(s02), add(s10), add(s11), add(s12), add(s20), add(s21), add(s22);
    });
  }
}

void FilterGradient3(const Window& w, const float* input, const float* gradient, float* sums,
                     int64_t begin, int64_t end) {
  (w.x.stride == 1 ? SumRows<1> : SumRows<2>)(w, input, gradient, sums, begin, end);
}

// Counted from the padding, an even row or column of the input is seen by taps 0 and 2, of
// neighbouring outputs, and an odd one by tap 1 alone.
void StridedInputGradient3(const Window& w, const float* filter, const float* gradient,
                           float* result, int64_t begin, int64_t end) {
  const int64_t c = w.channels, width = w.x.input * c, ahead = Distance(w, width);
  const Extent down{w.y.output};
  for (int64_t i = begin; i < end; ++i) {
    const int64_t image = i / w.y.input, y = i % w.y.input + w.y.before;
    const Row nearer(gradient, down, w.x.output, c, image, y / 2),
        farther(gradient, down, w.x.output, c, image, y % 2 ? -1 : y / 2 - 1);
    ForEachVector(c, [&](int64_t j, auto access) TENON_INLINE {
      const Row near = nearer.From(j), far = farther.From(j);
      const auto tap = [&](int64_t index)
                           TENON_INLINE { return access.Load(filter + index * c + j); };
      const V n0 = tap(y % 2 * 3), n1 = tap(y % 2 * 3 + 1), n2 = tap(y % 2 * 3 + 2), f0 = tap(6),
              f1 = tap(7), f2 = tap(8);
      const auto store = [&](V value, int64_t at) TENON_INLINE {
        Prefetch(result, i * width + ahead + at + j);
        if (at >= 0 && at < width) access.Store(value, result + i * width + at + j);
      };
      V carried = hn::Zero(D());
      for (int64_t x = 0, to = -w.x.before * c; to < width; ++x, to += 2 * c) {
        const V a = x < w.x.output ? access.Load(near.data + x * near.step) : hn::Zero(D());
        const V b = x < w.x.output ? access.Load(far.data + x * far.step) : hn::Zero(D());
        store(MulAdd(a, n0, MulAdd(b, f0, carried)), to);
        store(MulAdd(a, n1, MulAdd(b, f1, hn::Zero(D()))), to + c);
        carried = MulAdd(a, n2, MulAdd(b, f2, hn::Zero(D())));
      }
    });
  }
}

}  // namespace
}  // namespace tenon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon {

HWY_EXPORT(Convolve3);
HWY_EXPORT(StridedInputGradient3);
HWY_EXPORT(FilterGradient3);

void depthwise3::Convolve(const Window& w, const float* input, const float* filter, int64_t step_y,
                          int64_t step_x, const Epilogue& epilogue, const Destination& out,
                          int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(Convolve3)(w, input, filter, step_y, step_x, epilogue, out, begin, end);
}

void depthwise3::StridedInputGradient(const Window& w, const float* filter, const float* gradient,
                                      float* result, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(StridedInputGradient3)(w, filter, gradient, result, begin, end);
}

void depthwise3::FilterGradient(const Window& w, const float* input, const float* gradient,
                                float* sums, int64_t begin, int64_t end) {
  HWY_DYNAMIC_DISPATCH(FilterGradient3)(w, input, gradient, sums, begin, end);
}

}  // namespace tenon
#endif
