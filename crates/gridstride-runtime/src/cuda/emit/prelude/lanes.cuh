// Shuffles and votes move bits, whatever their type.
#define SHUFFLE(name, intrinsic)                                      \
  GENERIC T name(u32 mask, T value, u32 lane, u32 width) {            \
    return from_bits<T>(intrinsic(mask, to_word(value), lane, width)); \
  }
SHUFFLE(shuffle_index, __shfl_sync)
SHUFFLE(shuffle_up, __shfl_up_sync)
SHUFFLE(shuffle_down, __shfl_down_sync)
SHUFFLE(shuffle_xor, __shfl_xor_sync)
// The instruction takes a step for each distinct value. For a byte, a vote on each bit is faster.
// The two nibbles come from different registers: given all bits in one, ptxas takes a predicate for
// each at once, and can then run out of them.
GENERIC u32 match(u32 mask, T value) {
  if (sizeof(T) > 1 || mask != ~0u) return __match_any_sync(mask, to_word(value));
  u32 peers = __ballot_sync(~0u, true);
#pragma unroll
  for (u32 bit = 1; bit < 256; bit *= 2) {
    u32 agree;
    asm volatile("{ .reg .pred p; .reg .b32 t; and.b32 t, %1, %2; setp.ne.u32 p, t, 0;"
                 " vote.sync.ballot.b32 %0, p, -1; @!p not.b32 %0, %0; }"
                 : "=r"(agree)
                 : "r"((u32)to_word(value) >> (bit < 16 ? 0 : 4)), "r"(bit < 16 ? bit : bit >> 4));
    peers &= agree;
  }
  return peers;
}
