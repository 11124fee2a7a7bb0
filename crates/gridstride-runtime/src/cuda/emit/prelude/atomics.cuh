// An ordered access is a relaxed one beside a fence. Only an acquiring load has a cheaper form.
enum Scope { BLOCK, DEVICE, SYSTEM };
#define IN_SCOPE(before, after, ...)                                         \
  if constexpr (S == BLOCK) asm volatile(before ".cta" after __VA_ARGS__);       \
  else if constexpr (S == DEVICE) asm volatile(before ".gpu" after __VA_ARGS__); \
  else asm volatile(before ".sys" after __VA_ARGS__)
#define SCOPED template <Scope S> INLINE
#define ATOMIC template <Scope S, class T> INLINE

SCOPED void fence() { IN_SCOPE("fence.acq_rel", ";", ::: "memory"); }
SCOPED void sequential_fence() { IN_SCOPE("fence.sc", ";", ::: "memory"); }

GENERIC T load_relaxed(T* cell) { return from_bits<T>(*(volatile Bits<T>*)cell); }
template <class T, class V> INLINE void store_relaxed(T* cell, V value) {
  *(volatile Bits<T>*)cell = to_word(value);
}
ATOMIC T load_acquire(T* cell) {
  Word<T> old;
  if constexpr (sizeof(T) == 8) { IN_SCOPE("ld.acquire", ".u64 %0, [%1];", : "=l"(old) : "l"(cell) : "memory"); }
  else if constexpr (sizeof(T) == 4) { IN_SCOPE("ld.acquire", ".u32 %0, [%1];", : "=r"(old) : "l"(cell) : "memory"); }
  else { old = *(volatile Bits<T>*)cell; fence<S>(); }
  return from_bits<T>(old);
}

#define INSTRUCTION(name, builtin, Operand)                                                       \
  template <Scope S, class T, class... V> INLINE T name(T* cell, V... values) {                   \
    if constexpr (S == BLOCK) return bit_cast<T>(builtin##_block((Operand*)cell, bit_cast<Operand>(values)...)); \
    else if constexpr (S == DEVICE) return bit_cast<T>(builtin((Operand*)cell, bit_cast<Operand>(values)...));   \
    else return bit_cast<T>(builtin##_system((Operand*)cell, bit_cast<Operand>(values)...));      \
  }
INSTRUCTION(atomic_add, atomicAdd, Word<T>)
INSTRUCTION(atomic_and, atomicAnd, Word<T>)
INSTRUCTION(atomic_or, atomicOr, Word<T>)
INSTRUCTION(atomic_xor, atomicXor, Word<T>)
INSTRUCTION(atomic_min, atomicMin, T)
INSTRUCTION(atomic_max, atomicMax, T)
INSTRUCTION(atomic_swap, atomicExch, Word<T>)
INSTRUCTION(atomic_compare_swap, atomicCAS, Word<T>)
INSTRUCTION(atomic_add_wide, atomicAdd, T)

// Whatever has no instruction: compare and swap the word around the cell. An update that changes
// nothing and orders nothing is just a load.
template <Scope S, bool IsRelaxed, class T, class Next> INLINE T atomic_update(T* cell, Next next) {
  u32 before = sizeof(T) < 4 ? (u64)cell % 4 : 0;
  Word<T>* word = (Word<T>*)((u8*)cell - before);
  for (Word<T> seen = load_relaxed(word);;) {
    T old = from_bits<T>(seen >> 8 * before);
    Word<T> change = (to_word(old) ^ to_word(next(old))) << 8 * before;
    if (IsRelaxed && !change) return old;
    Word<T> found = atomic_compare_swap<S>(word, seen, seen ^ change);
    if (found == seen) return old;
    seen = found;
  }
}

#define FLOAT_ADD template <Scope S, bool IsRelaxed> INLINE
FLOAT_ADD f64 atomic_add_float(f64* cell, f64 value) { return atomic_add_wide<S>(cell, value); }
// The instruction flushes subnormals. Beside this large a value they neither count nor come out.
FLOAT_ADD f32 atomic_add_float(f32* cell, f32 value) {
  if (fabsf(value) >= 0x1p-100f) return atomic_add_wide<S>(cell, value);
  return atomic_update<S, IsRelaxed>(cell, [=](f32 old) { return old + value; });
}
FLOAT_ADD f16 atomic_add_float(f16* cell, f16 value) {
  f16 old;
  IN_SCOPE("atom.relaxed", ".add.noftz.f16 %0, [%1], %2;", : "=h"(old.bits) : "l"(cell), "h"(value.bits) : "memory");
  return old;
}
FLOAT_ADD bf16 atomic_add_float(bf16* cell, bf16 value) {
#if __CUDA_ARCH__ >= 900
  bf16 old;
  IN_SCOPE("atom.relaxed", ".add.noftz.bf16 %0, [%1], %2;", : "=h"(old.bits) : "l"(cell), "h"(value.bits) : "memory");
  return old;
#else
  return atomic_update<S, IsRelaxed>(cell, [=](bf16 old) { return to_bf16(to_f32(old) + to_f32(value)); });
#endif
}
