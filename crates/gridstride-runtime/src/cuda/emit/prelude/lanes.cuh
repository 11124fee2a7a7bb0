// Shuffles and votes move bits, whatever their type.
#define SHUFFLE(name, intrinsic)                                      \
  GENERIC T name(u32 mask, T value, u32 lane, u32 width) {            \
    return from_bits<T>(intrinsic(mask, to_word(value), lane, width)); \
  }
SHUFFLE(shuffle_index, __shfl_sync)
SHUFFLE(shuffle_up, __shfl_up_sync)
SHUFFLE(shuffle_down, __shfl_down_sync)
SHUFFLE(shuffle_xor, __shfl_xor_sync)
GENERIC u32 match(u32 mask, T value) { return __match_any_sync(mask, to_word(value)); }
