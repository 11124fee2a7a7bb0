// What gives the kernel language's operations their meaning in CUDA C. It needs no header.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

#define INLINE __device__ __forceinline__
#define GENERIC template <class T> INLINE

template <class T, int N> struct alignas(sizeof(T) * N) Pack { T items[N]; };

template <class To, class From> INLINE To bit_cast(From from) {
  union { From from; To to; } both = {from};
  return both.to;
}

// Integers wrap. C would promote the narrow ones, and leaves signed overflow undefined.
template <int Size> struct Unsigned { typedef u32 type; };
template <> struct Unsigned<8> { typedef u64 type; };
#define WRAPPING (typename Unsigned<sizeof(T)>::type)
GENERIC T wrapping_add(T a, T b) { return WRAPPING a + WRAPPING b; }
GENERIC T wrapping_sub(T a, T b) { return WRAPPING a - WRAPPING b; }
GENERIC T wrapping_mul(T a, T b) { return WRAPPING a * WRAPPING b; }
GENERIC T wrapping_neg(T a) { return wrapping_sub((T)0, a); }
GENERIC T wrapping_abs(T a) { return a > 0 ? a : (T)-1 < 0 ? wrapping_neg(a) : a; }
GENERIC T wrapping_div(T a, T b) { return (T)-1 < 0 && b == (T)-1 ? wrapping_neg(a) : a / b; }
GENERIC T wrapping_rem(T a, T b) { return (T)-1 < 0 && b == (T)-1 ? 0 : a % b; }
GENERIC T wrapping_shl(T a, u32 bits) { return WRAPPING a << bits % (8 * (u32)sizeof(T)); }
GENERIC T wrapping_shr(T a, u32 bits) { return a >> bits % (8 * (u32)sizeof(T)); }

template <class To, class From> INLINE To saturate(From x, To least, To most) {
  return x != x ? 0 : x <= (From)least ? least : x >= (From)most ? most : (To)x;
}

// Rounds to f32 so that rounding on to a half type gives what one rounding would.
INLINE f32 mark_inexact(f32 truncated, bool inexact) {
  return __uint_as_float(__float_as_uint(truncated) | inexact);
}
INLINE f32 to_odd(f64 x) { f32 t = __double2float_rz(x); return mark_inexact(t, x == x && t != x); }
INLINE f32 to_odd(i64 x) { f32 t = __ll2float_rz(x); return mark_inexact(t, (i64)t != x); }
INLINE f32 to_odd(u64 x) { f32 t = __ull2float_rz(x); return mark_inexact(t, (u64)t != x); }

INLINE f32 to_f32(f16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y; }
INLINE f32 to_f32(bf16 x) { return __uint_as_float((u32)x.bits << 16); }
INLINE f16 to_f16(f32 x) { f16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y.bits) : "f"(x)); return y; }
INLINE bf16 to_bf16(f32 x) {
  bf16 y;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y.bits) : "f"(x));
#else
  u32 bits = __float_as_uint(x);
  y.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return y;
}

GENERIC T shuffle_xor(T value, u32 bits) { return __shfl_xor_sync(~0u, value, bits); }
INLINE f16 shuffle_xor(f16 value, u32 bits) { return {shuffle_xor(value.bits, bits)}; }
INLINE bf16 shuffle_xor(bf16 value, u32 bits) { return {shuffle_xor(value.bits, bits)}; }

INLINE u64 load_acquire(u64* cell) {
  u64 old;
  asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(old) : "l"(cell) : "memory");
  return old;
}
INLINE u64 add_release(u64* cell, u64 value) {
  u64 old;
  asm volatile("atom.release.gpu.add.u64 %0, [%1], %2;" : "=l"(old) : "l"(cell), "l"(value) : "memory");
  return old;
}
INLINE u64 add_acquire_release(u64* cell, u64 value) {
  u64 old;
  asm volatile("atom.acq_rel.gpu.add.u64 %0, [%1], %2;" : "=l"(old) : "l"(cell), "l"(value) : "memory");
  return old;
}

// A read that fails gives zero and only takes a note, so that reads need no branch between them.
GENERIC T checked_load(T* array, u64 index, u64 len, u32& failed, u32 check) {
  failed = failed || index < len ? failed : check;
  return index < len ? array[index] : T{};
}
INLINE void report(u64* fault, u64 check) { atomicCAS(fault, 0, check); __threadfence(); }
INLINE bool is_reported(u64* fault) { return *(volatile u64*)fault != 0; }
// A barrier counts no thread that has left. If one left after a fault, the rest must follow.
INLINE bool barrier_finds_fault(u64* fault) {
  return __syncthreads_count(1) != blockDim.x && is_reported(fault);
}
