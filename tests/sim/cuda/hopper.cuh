// Hopper (sm_90a) instructions, one thin wrapper each, and the three structures built from them:
// a swizzled Tile, a Ring of tiles filled by TMA, and the Staging that results leave through.
#pragma once
#include <cuda.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

#if BF16
#define TYPE "bf16"
#else
#define TYPE "f16"
#endif
using Element = uint16_t;  // the bits of one TYPE

// ---- Threads ------------------------------------------------------------------------------------

DEVICE int lane_index() { return threadIdx.x % 32; }

// The shuffle tells ptxas that the result is the same in all lanes, so that branches on it do not
// diverge and descriptors computed from it stay in uniform registers.
DEVICE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// True in one lane of a converged warp, the same lane each time.
DEVICE bool elect_one() {
  uint32_t chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.b32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}

template <int Count> DEVICE void give_up_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count)); }
template <int Count> DEVICE void claim_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count)); }

// Named barriers. `threads` counts those that wait and those that only arrive.
DEVICE void barrier_wait(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }
DEVICE void barrier_arrive(int id, int threads) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

DEVICE void cluster_sync() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// Unlike the relaxed one, it lets this block's remote arrivals land first.
DEVICE void cluster_part() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

// ---- mbarrier -----------------------------------------------------------------------------------

DEVICE uint32_t address(const void* shared) { return __cvta_generic_to_shared(shared); }

DEVICE void mbarrier_init(uint64_t& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address(&barrier)), "r"(arrivals) : "memory");
}

// Goes between the inits and the CTA or cluster barrier that publishes them.
DEVICE void mbarrier_init_fence() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

DEVICE void mbarrier_arrive(uint64_t& barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address(&barrier)) : "memory");
}

// Arrives at the same barrier in the cluster's CTA `rank`. Adding .release.cluster would cost a GPU-wide MEMBAR.
DEVICE void mbarrier_arrive_at(uint64_t& barrier, int rank) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;\n"
      "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(address(&barrier)), "r"(rank) : "memory");
}

// Arrives, and keeps the phase open until TMA has delivered `bytes`.
DEVICE void mbarrier_expect(uint64_t& barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address(&barrier)), "r"(bytes) : "memory");
}

// Waits for the phase of this parity to end. On a fresh barrier, parity 1 passes at once.
DEVICE void mbarrier_wait(uint64_t& barrier, uint32_t parity) {
  uint32_t done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(address(&barrier)), "r"(parity) : "memory");
  } while (!done);
}

// ---- TMA ----------------------------------------------------------------------------------------

// Each map describes a dense row-major matrix, moved in boxes 64 elements wide with the 128-byte swizzle.
DEVICE void tma_load(void* to, const CUtensorMap& map, int row, int col, uint64_t& full) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
               ::"r"(address(to)), "l"(&map), "r"(col), "r"(row), "r"(address(&full)) : "memory");
}

// Writes `to` and signals `full` in every CTA of the cluster whose bit is set in `ranks`.
DEVICE void tma_multicast(void* to, const CUtensorMap& map, int row, int col, uint64_t& full, uint16_t ranks) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
               " [%0], [%1, {%2, %3}], [%4], %5;"
               ::"r"(address(to)), "l"(&map), "r"(col), "r"(row), "r"(address(&full)), "h"(ranks) : "memory");
}

DEVICE void tma_store(const void* from, const CUtensorMap& map, int row, int col) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];\n"
               "cp.async.bulk.commit_group;" ::"l"(&map), "r"(col), "r"(row), "r"(address(from)) : "memory");
}

// Waits until all but the `Pending` latest of this thread's stores have read their source.
template <int Pending> DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// Orders this thread's ordinary accesses to shared memory before later ones by TMA or wgmma.
DEVICE void async_proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// ---- Fragments ----------------------------------------------------------------------------------

// A warp holds 16 rows of a wgmma result. This is where a lane's register i lies in them.
DEVICE int fragment_row(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
DEVICE int fragment_col(int i) { return i / 4 * 8 + lane_index() % 4 * 2 + i % 2; }

// Rounds neighbours into one register. Each four of these are a 16x16 block, in just the order
// that stmatrix and wgmma's A operand take: no lane exchanges anything.
template <int N> DEVICE void pack(uint32_t (&to)[N], const float (&from)[2 * N]) {
  UNROLL for (int i = 0; i < N; ++i)
    asm("cvt.rn." TYPE "x2.f32 %0, %1, %2;" : "=r"(to[i]) : "f"(from[2 * i + 1]), "f"(from[2 * i]));
}

// Move a 16x16 block. Lane l gives the address of row l % 16, column l / 16 * 8.
DEVICE void stmatrix(uint32_t to, const uint32_t* block) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               ::"r"(to), "r"(block[0]), "r"(block[1]), "r"(block[2]), "r"(block[3]) : "memory");
}
DEVICE void ldmatrix(uint32_t* block, uint32_t from) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(block[0]), "=r"(block[1]), "=r"(block[2]), "=r"(block[3]) : "r"(from) : "memory");
}

// ---- wgmma --------------------------------------------------------------------------------------

// Goes before a batch of wgmma, after the last ordinary write to any register that the batch uses.
DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until all but the `Pending` latest batches are done.
template <int Pending> DEVICE void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory"); }

// Emits nothing: stops the C++ compiler from moving arithmetic on these registers across a fence or wait.
template <int N> DEVICE void pin(float (&r)[N]) { UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+f"(r[i])); }
template <int N> DEVICE void pin(uint32_t (&r)[N]) { UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+r"(r[i])); }

#define BIND4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define BIND16(i) BIND4(i), BIND4(i + 4), BIND4(i + 8), BIND4(i + 12)
#define BIND64(i) BIND16(i), BIND16(i + 16), BIND16(i + 32), BIND16(i + 48)
#define TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define FIRST60 TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
#define D64 "{" FIRST60 "%60,%61,%62,%63}"
#define D128 "{" FIRST60 TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127}"
#define WGMMA(shape) "wgmma.mma_async.sync.aligned." shape ".f32." TYPE "." TYPE " "

// Which index of an operand is contiguous in shared memory. The value is wgmma's transpose flag.
enum Major { K_MAJOR, MN_MAJOR };

// d = a b + (accumulate ? d : 0), by four warps. SS: both operands are descriptors.
template <Major B> DEVICE void wgmma(float (&d)[128], uint64_t a, uint64_t b, bool accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %130, 0;\n" WGMMA("m64n256k16") D128 ", %128, %129, p, 1, 1, 0, %131; }"
               : BIND64(0), BIND64(64) : "l"(a), "l"(b), "r"(int(accumulate)), "n"(int(B)));
}
template <Major B> DEVICE void wgmma(float (&d)[64], uint64_t a, uint64_t b, bool accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %66, 0;\n" WGMMA("m64n128k16") D64 ", %64, %65, p, 1, 1, 0, %67; }"
               : BIND64(0) : "l"(a), "l"(b), "r"(int(accumulate)), "n"(int(B)));
}
// RS: a is a packed 16x16 block in each warp's registers.
template <Major B> DEVICE void wgmma(float (&d)[64], const uint32_t* a, uint64_t b, bool accumulate) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %69, 0;\n" WGMMA("m64n128k16") D64 ", {%64,%65,%66,%67}, %68, p, 1, 1, %70; }"
               : BIND64(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(accumulate)), "n"(int(B)));
}

// ---- Structures in shared memory ----------------------------------------------------------------

// A matrix cut into panels 64 elements (128 bytes) wide. In row r of a panel, the 16-byte chunk c
// lies at position c ^ (r % 8). The hardware takes r from address bits 7-9, hence the alignment.
template <int Rows, int Cols> struct alignas(1024) Tile {
  Element panel[Cols / 64][Rows][64];

  // Descriptor of 16 columns from column k, rows from `row` on. K runs along a row.
  DEVICE uint64_t k_major(int row, int k) const { return descriptor(0) + offset(row, k) / 16; }

  // Descriptor of 16 rows from row k, all columns. K runs down a column.
  DEVICE uint64_t mn_major(int k) const { return descriptor(sizeof panel[0]) + offset(k, 0) / 16; }

  // What this lane gives ldmatrix or stmatrix for the 16x16 block at (row, col).
  DEVICE uint32_t block_address(int row, int col) const {
    const int lane = lane_index();
    return address(this) + (offset(row + lane % 16, col + lane / 16 * 8) ^ lane % 8 * 16);
  }

 private:
  // In bytes, before the swizzle.
  DEVICE static uint32_t offset(int row, int col) { return (col / 64 * Rows + row) * 128 + col % 64 * 2; }

  DEVICE uint64_t descriptor(uint64_t panel_bytes) const {
    return (address(this) & 0x3ffff) / 16  // start; in a cluster the high bits hold the CTA's rank
           | panel_bytes / 16 << 16        // "leading" offset: to the next 64 of M or N; K-major has no use for it
           | 1024ull / 16 << 32            // "stride" offset: to the next 8 rows
           | 1ull << 62;                   // 128-byte swizzle
  }
};

// A queue from TMA to wgmma. Both ends number the items 0, 1, 2... and never start again at a new tile.
template <class Item, int Slots> struct Ring {
  Item slot[Slots];
  uint64_t filled[Slots], emptied[Slots];

  DEVICE void init(int reading_warps) {
    for (int i = 0; i < Slots; ++i) {
      mbarrier_init(filled[i], 1);
      mbarrier_init(emptied[i], reading_warps);
    }
    mbarrier_init_fence();
  }
  DEVICE uint64_t& full(uint32_t n) { return filled[n % Slots]; }
  DEVICE uint64_t& empty(uint32_t n) { return emptied[n % Slots]; }

  DEVICE Item& wait_empty(uint32_t n) {
    mbarrier_wait(empty(n), (n / Slots + 1) % 2);  // passes at once on the first lap
    return slot[n % Slots];
  }
  DEVICE Item& wait_full(uint32_t n) {
    mbarrier_wait(full(n), n / Slots % 2);
    return slot[n % Slots];
  }
};

// One warp's way out for results. No other warp touches it, so the epilogue needs no barrier.
struct Staging {
  Tile<16, 64> buffer[2];

  // Stores columns [64 p, 64 p + 64) of a packed fragment whose corner is (row, col).
  // Successive calls must alternate between even and odd p.
  DEVICE void store(const uint32_t* packed, int p, const CUtensorMap& map, int row, int col) {
    Tile<16, 64>& tile = buffer[p % 2];
    tma_store_wait<1>();
    __syncwarp();
    UNROLL for (int i = 0; i < 4; ++i) stmatrix(tile.block_address(0, 16 * i), packed + 16 * p + 4 * i);
    async_proxy_fence();
    __syncwarp();
    if (elect_one()) tma_store(&tile, map, row, col + 64 * p);
  }
};

template <class Layout> DEVICE Layout& shared_memory() {
  extern __shared__ __align__(1024) char bytes[];
  return *reinterpret_cast<Layout*>(bytes);
}
