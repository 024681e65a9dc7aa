// C = A B in 128x256x64 tiles. A and C are row-major. M and N are multiples of 256, K of 64.
// Two consumer warpgroups each own 64 rows of the tile. Switches, each -DNAME=0 or 1:
//
//   BF16, ROW_MAJOR_B  the problem: bf16 or fp16; B row-major or column-major
//   TMA_STORE          results leave through stmatrix and TMA; else straight from registers
//   PERSISTENT         one CTA per SM loops over tiles, and loads run on into the next tile
//   LATE_STORE         a tile's results leave during the next tile's first four steps (needs K >= 256)
//   PRODUCER           a third warpgroup issues the loads; else a consumer thread does
//   MULTICAST          two CTAs, one above the other, each fetch half of their common B for both
#include "hopper.cuh"

constexpr int BM = 128, BN = 256, BK = 64, STAGES = 4, BAND = 8;
constexpr int CONSUMER_WARPS = 8, THREADS = 32 * CONSUMER_WARPS + 128 * PRODUCER, CLUSTER = 1 + MULTICAST;

struct Problem {
  CUtensorMap a, b, c;
  Element* c_pointer;
  int m, n, k;
  __host__ __device__ int tiles() const { return m / BM * (n / BN); }
};

struct Stage {
  Tile<BM, BK> a;
  Tile<ROW_MAJOR_B ? BK : BN, ROW_MAJOR_B ? BN : BK> b;
};

struct Shared {
  Ring<Stage, STAGES> ring;
  Staging staging[CONSUMER_WARPS];
};

struct Corner { int row, col; };

// Walks C in bands of tile rows, so that neighbours share operands in L2. Tiles 2i and 2i+1 share B.
DEVICE Corner corner_of(const Problem& p, int tile) {
  const int band = tile / (BAND * p.n / BN), inside = tile % (BAND * p.n / BN);
  const int height = min(p.m / BM - band * BAND, BAND);
  return {(band * BAND + inside % height) * BM, inside / height * BN};
}

// The loop nest's loads as a cursor of their own, which runs ahead of the arithmetic across tiles.
struct Loader {
  const Problem& p;
  Ring<Stage, STAGES>& ring;
  int tile = blockIdx.x, k = 0;
  uint32_t item = 0;
  Corner at;

  // Called by a whole warp. Returns false when nothing is left to load.
  DEVICE bool load_next() {
    if (tile >= p.tiles()) return false;
    if (k == 0) at = corner_of(p, tile);
    Stage& stage = ring.wait_empty(item);
    if (elect_one()) {
      uint64_t& full = ring.full(item);
      mbarrier_expect(full, sizeof(Stage));  // counts the half of B that the other CTA sends, too
      tma_load(&stage.a, p.a, at.row, k, full);
      const int share = BN / CLUSTER, first = blockIdx.x % CLUSTER * share;
      if (ROW_MAJOR_B) {
        UNROLL for (int n = first; n < first + share; n += 64) load_b(stage.b.panel[n / 64], k, at.col + n, full);
      } else {
        load_b(stage.b.panel[0][first], at.col + first, k, full);
      }
    }
    ++item, k += BK;
    if (k == p.k) k = 0, tile += gridDim.x;
    return true;
  }

  DEVICE void load_b(void* to, int row, int col, uint64_t& full) {
    if (MULTICAST) tma_multicast(to, p.b, row, col, full, 0b11);
    else tma_load(to, p.b, row, col, full);
  }
};

DEVICE void consume(const Problem& p, Shared& shared, Loader& loader, int warp) {
  const bool loads = !PRODUCER && warp == CONSUMER_WARPS - 1;
  if (loads) for (int i = 0; i < STAGES; ++i) loader.load_next();

  // A multicast load writes to both CTAs, so each warp reports to both loaders.
  auto release = [&](uint32_t item) {
    if (lane_index() < CLUSTER) {
      if (MULTICAST) mbarrier_arrive_at(shared.ring.empty(item), lane_index());
      else mbarrier_arrive(shared.ring.empty(item));
    }
    if (loads) loader.load_next();
  };

  uint32_t result[BN / 4];  // the last finished tile, packed
  Corner result_at{};
  auto store_panel = [&](int panel) {
    const int row = result_at.row + 16 * warp;
    if (TMA_STORE) {
      shared.staging[warp].store(result, panel, p.c, row, result_at.col);
    } else {
      UNROLL for (int i = 32 * panel; i < 32 * panel + 32; i += 2) {
        Element* line = p.c_pointer + size_t(row + fragment_row(i)) * p.n + result_at.col;
        *reinterpret_cast<uint32_t*>(line + fragment_col(i)) = result[i / 2];
      }
    }
  };

  uint32_t item = 0;
  for (int tile = blockIdx.x; tile < p.tiles(); tile += gridDim.x) {
    float acc[BN / 2];  // never zeroed: the first wgmma overwrites it
    for (int step = 0; step < p.k / BK; ++step, ++item) {
      const Stage& stage = shared.ring.wait_full(item);
      wgmma_fence();
      UNROLL for (int k = 0; k < BK; k += 16) {
        const uint64_t a = stage.a.k_major(warp / 4 * 64, k);
        if (ROW_MAJOR_B) wgmma<MN_MAJOR>(acc, a, stage.b.mn_major(k), step > 0 || k > 0);
        else wgmma<K_MAJOR>(acc, a, stage.b.k_major(0, k), step > 0 || k > 0);
      }
      wgmma_commit();
      wgmma_wait<1>();  // this step stays in flight; the one before is done with its slot
      if (step > 0) release(item - 1);
      if (LATE_STORE && step < BN / 64 && tile != blockIdx.x) {
        UNROLL for (int panel = 0; panel < BN / 64; ++panel) if (step == panel) store_panel(panel);
      }
    }
    result_at = corner_of(p, tile);
    wgmma_wait<0>();
    pin(acc);
    release(item - 1);
    pack(result, acc);
    if (!LATE_STORE || tile + gridDim.x >= p.tiles()) {
      UNROLL for (int panel = 0; panel < BN / 64; ++panel) store_panel(panel);
    }
  }
  tma_store_wait<0>();  // shared memory must outlive the stores that read it
}

__global__ void __launch_bounds__(THREADS, 1)
#if MULTICAST
__cluster_dims__(CLUSTER)
#endif
gemm(const __grid_constant__ Problem p) {
  Shared& shared = shared_memory<Shared>();
  if (threadIdx.x == 0) shared.ring.init(CONSUMER_WARPS * CLUSTER);
  __syncthreads();
  if (MULTICAST) cluster_sync();

  const int warp = warp_index();
  Loader loader{p, shared.ring};
  if (PRODUCER && warp >= CONSUMER_WARPS) {
    give_up_registers<40>();
    if (warp == CONSUMER_WARPS) while (loader.load_next()) {}
  } else {
    if (PRODUCER) claim_registers<232>();
    consume(p, shared, loader, warp);
  }
  if (MULTICAST) cluster_part();  // the other CTA may still arrive at this one's barriers
}
