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

// NVRTC takes the store of a struct apart, and at some indices fails to put it together again.
template <class T, int N> INLINE void store_pack(T* at, Pack<T, N> pack) {
  if constexpr (sizeof(pack) == 16) {
    if (__isGlobal(at)) {
      uint4 words = bit_cast<uint4>(pack);
      asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(at)),
                   "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w) : "memory");
      return;
    }
  }
  *(Pack<T, N>*)at = pack;
}

// The unsigned integer of a scalar's size, and the register that holds it.
template <int Size> struct Unsigned { typedef u32 bits; typedef u32 word; };
template <> struct Unsigned<1> { typedef u8 bits; typedef u32 word; };
template <> struct Unsigned<2> { typedef u16 bits; typedef u32 word; };
template <> struct Unsigned<8> { typedef u64 bits; typedef u64 word; };
template <class T> using Bits = typename Unsigned<sizeof(T)>::bits;
template <class T> using Word = typename Unsigned<sizeof(T)>::word;
GENERIC Word<T> to_word(T value) { return bit_cast<Bits<T>>(value); }
GENERIC T from_bits(Bits<T> bits) { return bit_cast<T>(bits); }
template <> INLINE bool from_bits<bool>(u8 bits) { return bits; }

extern __shared__ __align__(64) u8 scratch[];

GENERIC T load_once(const T* at) { return from_bits<T>(__ldcs((const Bits<T>*)at)); }
INLINE void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" ::"l"(at)); }
// To save registers, the assembler moves each load down to its use, so that a thread waits for one after
// the other. It moves nothing across this instruction, which only counts an event for profilers.
INLINE void start_loads() { asm volatile("pmevent 0;"); }

// Integers wrap. C would promote the narrow ones, and leaves signed overflow undefined.
#define WRAPPING (Word<T>)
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
