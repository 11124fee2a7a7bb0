// `arrivals` starts at zero. The block's barriers pass the first thread's orders on to the others.
INLINE bool grid_barrier_finds_fault(u64* fault, u64* arrivals, u64& expected) {
  if (barrier_finds_fault(fault)) return true;
  expected += gridDim.x;
  bool is_stranded = false;
  if (threadIdx.x == 0) {
    fence<DEVICE>();
    atomic_add<DEVICE>(arrivals, 1ull);
    for (u32 spins = 0; !is_stranded && load_acquire<DEVICE>(arrivals) < expected;)
      is_stranded = waits_in_vain(fault, spins);
  }
  return __syncthreads_or(is_stranded);
}
