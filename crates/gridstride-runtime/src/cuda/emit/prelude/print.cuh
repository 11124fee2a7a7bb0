// The log is its capacity, the number of words asked for, and then each line's number and values.
template <class... T> INLINE void print(u64* log, u64 line, T... values) {
  u64 words[] = {line, to_word(values)...}, count = 1 + sizeof...(T);
  u64 first = atomicAdd(log + 1, count);
  for (u64 k = 0; k < count && first + k < log[0]; k++) log[2 + first + k] = words[k];
}
