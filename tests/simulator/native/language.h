// The part of CUDA C++ that the kernels use, for g++. Overloads are as narrow as CUDA's, so that
// what NVRTC refuses is refused here too.
#pragma once
#include "interface.h"

#define __device__
#define __host__
#define __forceinline__ inline
// g++ reports no access for a struct passed to or returned from a call, so all calls are inlined.
#define __noinline__
// Other threads write during a barrier, which g++ takes for a plain call.
#define __restrict__

// Constant for the life of a thread. Saying so also keeps their loads out of the race check.
extern const simt::Dim3 threadIdx asm("simt_thread_index");
extern const simt::Dim3 blockIdx asm("simt_block_index");
extern const simt::Dim3 blockDim asm("simt_block_shape");
extern const simt::Dim3 gridDim asm("simt_grid_shape");

namespace simt {

constexpr Site caller(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  return {file, line};
}

template <class T>
T shuffle(unsigned mask, T value, unsigned source, Site site) {
  static_assert(!__is_class(T) && (sizeof(T) == 4 || sizeof(T) == 8),
                "shuffle a 4- or 8-byte number");
  if constexpr (sizeof(T) == 4) {
    const unsigned bits = __builtin_bit_cast(unsigned, value);
    return __builtin_bit_cast(
        T, unsigned(sync_warp(WarpOperation::shuffle, mask, bits, source, site)));
  } else {
    const Word bits = __builtin_bit_cast(Word, value);
    return __builtin_bit_cast(T, sync_warp(WarpOperation::shuffle, mask, bits, source, site));
  }
}

// Threads switch only at barriers, so a plain update is atomic. It must not look like a plain one
// to the race check, though.
template <class T, class Update>
__attribute__((no_sanitize("thread"))) T update_unseen(T* address, Update update) {
  const T old = *address;
  *address = update(old);
  return old;
}

template <class T>
struct WrappingAdd {
  T value;
  __attribute__((always_inline)) T operator()(T old) const { return T(Word(old) + Word(value)); }
};

template <class T>
struct RoundedAdd {
  T value;
  __attribute__((always_inline)) T operator()(T old) const { return old + value; }
};

template <class T>
struct Larger {
  T value;
  __attribute__((always_inline)) T operator()(T old) const { return old < value ? value : old; }
};

template <class T>
struct Swap {
  T expected, value;
  __attribute__((always_inline)) T operator()(T old) const { return old == expected ? value : old; }
};

template <class T, class Update>
T atomic(T* address, Update update) {
#ifdef __SANITIZE_THREAD__
  note_atomic(address, sizeof(T), update(T{}) == T{});
#endif
  return update_unseen(address, update);
}

}  // namespace simt

inline void __syncthreads(simt::Site site = simt::caller()) { simt::sync_block(site); }

inline void __syncwarp(unsigned mask = ~0u, simt::Site site = simt::caller()) {
  simt::sync_warp(simt::WarpOperation::fence, mask, 0, 0, site);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32,
              simt::Site site = simt::caller()) {
  return simt::shuffle(mask, value, (simt::current_lane() & -width) | (source & (width - 1)), site);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32,
                 simt::Site site = simt::caller()) {
  const unsigned lane = simt::current_lane();
  return simt::shuffle(mask, value, (lane & (width - 1)) >= delta ? lane - delta : lane, site);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32,
                  simt::Site site = simt::caller()) {
  const unsigned lane = simt::current_lane(), partner = lane ^ flip;
  return simt::shuffle(mask, value, partner <= (lane | (width - 1)) ? partner : lane, site);
}

inline unsigned __ballot_sync(unsigned mask, int vote, simt::Site site = simt::caller()) {
  return simt::sync_warp(simt::WarpOperation::ballot, mask, vote != 0, 0, site);
}

inline int __any_sync(unsigned mask, int vote, simt::Site site = simt::caller()) {
  return __ballot_sync(mask, vote, site) != 0;
}

#define SIMT_ATOMIC(name, T, Update) \
  inline T name(T* address, T value) { return simt::atomic(address, simt::Update<T>{value}); }
SIMT_ATOMIC(atomicAdd, int, WrappingAdd)
SIMT_ATOMIC(atomicAdd, unsigned, WrappingAdd)
SIMT_ATOMIC(atomicAdd, unsigned long long, WrappingAdd)
SIMT_ATOMIC(atomicAdd, double, RoundedAdd)
SIMT_ATOMIC(atomicMax, int, Larger)
SIMT_ATOMIC(atomicMax, unsigned, Larger)
SIMT_ATOMIC(atomicMax, long long, Larger)
SIMT_ATOMIC(atomicMax, unsigned long long, Larger)

inline unsigned long long atomicCAS(unsigned long long* address, unsigned long long expected,
                                    unsigned long long value) {
  return simt::atomic(address, simt::Swap<unsigned long long>{expected, value});
}

// A load from L2, where atomics take effect, so it may run beside them.
template <class T>
T __ldcg(const T* address) {
  return simt::atomic(const_cast<T*>(address), simt::WrappingAdd<T>{0});
}

// The comparison converts a signed operand to unsigned, as CUDA's mixed overloads do.
#define SIMT_MIN_MAX(Result, A, B)                      \
  inline Result min(A a, B b) { return b < a ? b : a; } \
  inline Result max(A a, B b) { return a < b ? b : a; }
#define SIMT_INTEGER_MIN_MAX(T)                    \
  SIMT_MIN_MAX(T, T, T)                            \
  SIMT_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  SIMT_MIN_MAX(unsigned T, unsigned T, T)          \
  SIMT_MIN_MAX(unsigned T, T, unsigned T)
SIMT_INTEGER_MIN_MAX(int)
SIMT_INTEGER_MIN_MAX(long)
SIMT_INTEGER_MIN_MAX(long long)

// As on a GPU, a number beats NaN and -0 is less than +0.
#define SIMT_FLOAT_MIN_MAX(T)                                                                    \
  inline T min(T a, T b) { return a != a || b < a || (a == b && __builtin_signbit(b)) ? b : a; } \
  inline T max(T a, T b) { return a != a || a < b || (a == b && __builtin_signbit(a)) ? b : a; }
SIMT_FLOAT_MIN_MAX(float)
SIMT_FLOAT_MIN_MAX(double)

inline double fabs(double x) {
  return x == x ? __builtin_fabs(x) : x;
}  // abs.f64 keeps a NaN's sign
inline double floor(double x) { return __builtin_floor(x); }
inline double sqrt(double x) { return __builtin_sqrt(x); }
inline float fabs(float x) { return __builtin_fabsf(x); }
inline float floor(float x) { return __builtin_floorf(x); }
inline float sqrt(float x) { return __builtin_sqrtf(x); }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const simt::Word bytes = simt::Word(high) << 32 | low;
  const auto pick = [=](int i) {
    return unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

template <class T>
T __ldg(const T* address) {
  static_assert(!__is_class(T), "CUDA has no __ldg for a struct of one's own");
  return *address;
}

struct alignas(16) ulonglong2 {
  unsigned long long x, y;
};

inline ulonglong2 __ldg(const ulonglong2* address) { return {address->x, address->y}; }

#define memcpy __builtin_memcpy
