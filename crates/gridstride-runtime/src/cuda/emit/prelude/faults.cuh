// A read that fails gives zero and only takes a note, so that reads need no branch between them.
INLINE bool inside(bool holds, u32& failed, u32 check) {
  failed = failed || holds ? failed : check;
  return holds;
}
INLINE void report(u64* fault, u64 check) { atomicCAS(fault, 0, check); __threadfence(); }
INLINE bool is_reported(u64* fault) { return *(volatile u64*)fault != 0; }
// A thread may be waiting for one that has left. Looking every time would slow the wait.
INLINE bool waits_in_vain(u64* fault, u32& spins) { return ++spins % 1024 == 0 && is_reported(fault); }
// A barrier counts no thread that has left. If one left after a fault, the rest must follow.
INLINE bool barrier_finds_fault(u64* fault) {
  return __syncthreads_count(1) != blockDim.x && is_reported(fault);
}
