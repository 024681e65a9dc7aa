"""Each kind of report, beside the nearest kernel that must pass."""

import contextlib

import numpy as np
import pytest

from tegula import sim
from tegula.errors import ExecutionError, LaunchError, OutOfResources, PTXASError

# `g` and `s` are this thread's 16 bytes of the array and of shared memory; `base` is thread 0's `s`.
FRAME = """.version 8.4
.target sm_90a
.address_size 64
.file 1 "kernel.py"
.extern .shared .align 1024 .b8 smem[];
.visible .entry k(.param .u64 array{parameters}) {directives}
{{
  .reg .pred p, first, low;
  .reg .b32 t, s, base, x, y, %r<8>;
  .reg .b64 g, z;
  .loc 1 1 0
  mov.u32 t, %tid.x; mov.u32 base, smem; mad.lo.u32 s, t, 16, base; setp.eq.u32 first, t, 0; setp.lt.u32 low, t, 32;
  ld.param.u64 g, [array]; mad.wide.u32 g, t, 16, g;
  .loc 1 7 3
  {body}
}}
"""


def module(body, parameters="", directives=""):
    return sim.Module(FRAME.format(body=body, parameters=parameters, directives=directives))


def run(body, array=None, threads=64, directives="", **options):
    array = np.zeros(4 * threads, np.int32) if array is None else array
    return module(body, directives=directives).run(array, threads=threads, **{"shared": 4096, **options})


def fails(pattern, body, *arguments, **options):
    with pytest.raises(ExecutionError, match=f"(?s){pattern}"):
        run(body, *arguments, **options)


def test_a_report_names_the_source_the_ptx_and_the_thread():
    with pytest.raises(ExecutionError) as caught:
        run("ld.global.b32 x, [g+32];")
    assert str(caught.value) == (
        "kernel.py:7:3: error: out-of-bounds read of 4 bytes at element 256 of `argument 0`, "
        "which has elements 0 to 255\n"
        "  in block (0, 0, 0), thread 62, at PTX line 15: ld.global.b32 x, [g+32]"
    )


def test_a_report_follows_inlined_calls():
    body = ".loc 1 20 5, function_name $name, inlined_at 1 7 3\ntrap;"
    fails(r"kernel.py:20:5: error: the kernel trapped.*kernel.py:7:3: note: called from here", body)


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("st.global.b32 [g+-4], t;", "out-of-bounds write of 4 bytes at element -1 "),
        ("ld.global.b32 x, [z];", "near no argument"),
        ("ld.global.v2.b32 {x, y}, [g+4];", "misaligned read at element 1 .* multiple of 8"),
        ("red.global.add.u32 [g+2], 1;", "misaligned update"),
        ("st.shared.b32 [s+3088], t;", "out-of-bounds write of 4 bytes at byte 4096 of shared memory.*thread 63"),
        ("st.shared.b32 [s+-4], t;", "at byte -4 of shared memory"),
        ("st.shared.b32 [s+1], t;", "misaligned write at byte 1 of shared memory"),
        (".local .align 4 .b8 stack[8]; st.local.b32 [stack+8], t;", "byte 8 of local memory"),
        ("cp.async.cg.shared.global [s], [g+16], 16;", "out-of-bounds read of 16 bytes"),
        ("cp.async.cg.shared.global [s], [g], 16, t;", "a copy of 16 bytes cannot read 17"),
        ("mov.u64 z, array; cvta.param.u64 z, z; st.b32 [z], t;", "write to read-only"),
        ("st.shared.b16 [s], 1; ld.shared.b32 x, [s];", "read of byte 0 of shared memory, which nothing has written"),
        ("atom.shared.add.u32 x, [s], 1;", "which nothing has written"),
        ("@first bar.sync 0;", "the whole warp must run this"),
        ("bar.sync 0, 48;", "whole warps"),
        ("bar.sync 16;", "no barrier 16"),
        ("@low bar.sync 0, 64; @!low bar.sync 0, 96;", "counts 96 threads, but those already at it count 64"),
        ("shfl.sync.idx.b32 x, t, 0, 31, 1;", "not in its own member mask"),
        ("@first shfl.sync.idx.b32 x, t, 0, 31, -1;", "takes no part"),
        ("mbarrier.arrive.shared.b64 _, [s];", "no initialized mbarrier"),
        ("mbarrier.init.shared.b64 [s], 1; st.shared.b32 [s], 0; mbarrier.arrive.shared.b64 _, [s];", "no initialized"),
        ("mbarrier.init.shared.b64 [s], 1; mbarrier.arrive.shared.b64 _, [s], 2;", "too many arrivals"),
    ],
)
def test_faults(body, report):
    fails(report, body)


def test_a_read_only_array_cannot_be_written():
    array = np.zeros(256, np.int32)
    array.flags.writeable = False
    run("ld.global.b32 x, [g];", array)
    fails("write to read-only element 0", "st.global.b32 [g], t;", array)


def test_what_is_not_read_need_not_exist():
    run("setp.eq.u32 p, t, t; @!p ld.global.b32 x, [z]; cp.async.cg.shared.global [s], [z], 16, p; cp.async.wait_all;")
    run("cp.async.cg.shared.global [s], [g], 16, 4; cp.async.wait_all;", np.zeros(253, np.int32))


def test_a_register_that_nothing_wrote_is_no_zero():
    array = np.zeros(256, np.float32)
    run("st.global.b32 [g], x;", array)
    assert np.isnan(array[::4]).all()


OTHER_WARP, OTHER_LANE = "xor.b32 y, s, 512;", "xor.b32 y, s, 16;"
WRITE, READ = "st.shared.b32 [s], t;", "ld.shared.b32 x, [y];"
FLAG = "@first st.shared.b32 [base+2048], 0; bar.sync 0;"


def through_flag(store, load):
    """Warp 1 reads what warp 0 wrote, once a flag says so."""
    return f"""{FLAG} @!low bra spin; {WRITE} bar.warp.sync -1; {store} [base+2048], 1; exit;
    spin: {load[0]} x, [base+2048]; setp.eq.u32 p, x, 0; @p bra spin; {load[1]} {OTHER_WARP} {READ}"""


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("template", "needed"),
    [
        (f"{OTHER_WARP} {WRITE} bar.warp.sync -1; SYNC {READ}", "bar.sync 0;"),
        (f"{OTHER_WARP} {WRITE} bar.sync 0; {READ} SYNC {WRITE}", "bar.sync 0;"),
        (f"{OTHER_WARP} {WRITE} SYNC st.shared.b8 [y+3], t;", "bar.sync 0;"),
        (f"{OTHER_LANE} {WRITE} SYNC {READ}", "bar.warp.sync -1;"),
        (f"{WRITE} bar.sync 0; and.b32 y, s, ~16; {READ} SYNC @!first exit; {WRITE}", "bar.warp.sync -1;"),
        (f"{FLAG} red.shared.add.u32 [base+2048], 1; SYNC ld.shared.b32 x, [base+2048];", "bar.sync 0;"),
        (
            "cp.async.cg.shared.global [s], [g], 16; cp.async.commit_group; SYNC ld.shared.b32 x, [s];",
            "cp.async.wait_group 0;",
        ),
        (f"cp.async.cg.shared.global [s], [g], 16; cp.async.wait_all; {OTHER_LANE} SYNC {READ}", "bar.warp.sync -1;"),
        (through_flag("SYNC st.volatile.shared.b32", ("ld.acquire.cta.shared.b32", "")), "membar.cta;"),
        (through_flag("st.release.cta.shared.b32", ("ld.volatile.shared.b32", "SYNC")), "fence.acq_rel.cta;"),
    ],
)
def test_races(template, needed, seed):
    run(template.replace("SYNC", needed), seed=seed)
    fails("race on|nothing has written", template.replace("SYNC", ""), seed=seed)


def test_neighbouring_bytes_do_not_race():
    run(
        "add.u32 y, base, t; st.shared.b8 [y], t; ld.shared.u8 x, [y]; bar.sync 0;"
        "ld.shared.v4.b32 {%r0, %r1, %r2, %r3}, [base];"
    )


def test_arriving_does_not_acquire():
    body = f"{OTHER_WARP} {WRITE} @low bar.arrive 1, 64; @!low bar.sync 1, 64; GUARD {READ}"
    run(body.replace("GUARD", "@!low"))
    fails("race on|nothing has written", body.replace("GUARD", "@low"))


def test_equal_writes_race_unless_allowed():
    fails("race on", "st.shared.b32 [base], 5;")
    run("st.shared.b32 [base], 5;", allow_equal_writes=True)
    fails("race on", "st.shared.b32 [base], t;", allow_equal_writes=True)


def test_global_races_are_reported_on_request():
    body = "st.global.b32 [g], t; SYNC @low ld.global.b32 x, [g+512];"
    run(body.replace("SYNC", ""))
    run(body.replace("SYNC", "bar.sync 0;"), check_global_races=True)
    fails("race on element 128 of `argument 0`", body.replace("SYNC", ""), check_global_races=True)


def test_a_swap_of_one_byte_does_not_race_with_its_neighbour():
    body = ".reg .b16 h; @low atom.global.cas.b16 h, [g+512], 0, NEXT; @!low st.global.b8 [g+1], 1;"
    run(body.replace("NEXT", "0x07"), check_global_races=True)
    fails("race on", body.replace("NEXT", "0x0707"), check_global_races=True)


def test_the_read_only_path_may_not_follow_a_write():
    run("ld.global.nc.b32 x, [g]; st.global.b32 [g], t;", check_global_races=True)
    fails("may miss the write", "st.global.b8 [g+3], t; ld.global.nc.b32 x, [g];", check_global_races=True)


def test_the_seed_varies_the_order_of_warps():
    def last_writer(seed):
        array = np.zeros(1, np.int32)
        run("ld.param.u64 g, [array]; st.global.b32 [g], t;", array, threads=256, seed=seed)
        return array[0]

    assert len({last_writer(seed) for seed in range(12)}) > 2
    assert last_writer(5) == last_writer(5)


def test_cp_async_can_signal_an_mbarrier():
    body = f"""@first mbarrier.init.shared.b64 [base+2048], 64; bar.sync 0;
      cp.async.cg.shared.global [s], [g], 16; cp.async.mbarrier.arrive.noinc.shared.b64 [base+2048];
      spin: mbarrier.try_wait.parity.shared.b64 p, [base+2048], PARITY; @!p bra spin;
      {OTHER_WARP} {READ} st.global.b32 [g+4], x;"""
    array = np.arange(256, dtype=np.int32)
    run(body.replace("PARITY", "0"), array)
    np.testing.assert_array_equal(array[1::4], array[::4] ^ 128)
    fails("race on|nothing has written", body.replace("PARITY", "1"))


BULK_STORE = """st.shared.v4.b32 [s], {t, t, t, t}; fence.proxy.async;
  cp.async.bulk.global.shared::cta.bulk_group [g], [s], 16; cp.async.bulk.commit_group;"""


@pytest.mark.parametrize(
    "access", ["ld.global.b32 x, [g];", "st.global.b8 [g+15], 1;", f"{BULK_STORE} cp.async.bulk.wait_group 0;"]
)
def test_global_memory_is_off_limits_until_a_tma_store_is_done(access):
    run(f"{BULK_STORE} cp.async.bulk.wait_group 0; {access}")
    fails(
        "the TMA store at PTX line 16 .* may still be writing",
        f"{BULK_STORE} cp.async.bulk.wait_group.read 0; {access}",
    )


def test_tma_stores_of_two_warps_need_an_order():
    first = f"@!low bra later; {BULK_STORE} cp.async.bulk.wait_group 0; later: SYNC @low exit; sub.u64 g, g, 512;"
    for second in ("ld.global.b32 x, [g];", "st.global.b32 [g], t;", f"{BULK_STORE} cp.async.bulk.wait_group 0;"):
        run(first.replace("SYNC", "bar.sync 0;") + second, check_global_races=True)
        fails("race on .* after the TMA write", first.replace("SYNC", "") + second, check_global_races=True)


BULK_LOAD = """mbarrier.init.shared.b64 [s+2048], 1; mbarrier.arrive.expect_tx.shared.b64 _, [s+2048], 16;
  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [s], [g], 16, [s+2048];"""
LANDED = "spin: mbarrier.try_wait.parity.shared.b64 p, [s+2048], 0; @!p bra spin;"
FOR_WARP_1 = "@low st.global.b32 [g+512], t;"


@pytest.mark.parametrize(
    ("template", "needed", "report"),
    [
        (f"{FOR_WARP_1} fence.proxy.async; SYNC {BULK_LOAD} {LANDED}", "bar.sync 0;", "race on .* after the write"),
        (f"{FOR_WARP_1} SYNC cp.async.cg.shared.global [s], [g], 16; cp.async.wait_all;", "bar.sync 0;", "race on"),
        (f"{FOR_WARP_1} SYNC bar.sync 0; {BULK_LOAD} {LANDED}", "fence.proxy.async.global;", "missing proxy fence"),
        (
            f"{FOR_WARP_1} fence.proxy.async.shared::cta; bar.sync 0; SYNC {BULK_LOAD} {LANDED}",
            "fence.proxy.async;",
            "missing proxy fence",
        ),
        (
            f"{BULK_LOAD} SYNC st.global.b32 [g], t; {LANDED.replace('spin', 'again')}",
            LANDED,
            "race on .* after the TMA read",
        ),
        (
            f"@low ld.global.b32 x, [g+512]; SYNC {BULK_STORE} cp.async.bulk.wait_group 0;",
            "bar.sync 0;",
            "race on .* after the read",
        ),
    ],
)
def test_asynchronous_copies_race_on_global_memory(template, needed, report):
    run(template.replace("SYNC", needed), check_global_races=True)
    fails(report, template.replace("SYNC", ""), check_global_races=True)


# Block 1 writes, and block 0 reads once the flag says so.
HANDOVER = """ld.param.u64 z, [array]; mov.u32 x, %ctaid.x; setp.eq.u32 p, x, 0; @p bra reader;
  st.global.b32 [g], t; BEFORE @first atom.release.gpu.global.exch.b32 x, [z+4], 1; exit;
  reader: ld.volatile.global.b32 x, [z+4]; setp.eq.u32 p, x, 0; @p bra reader;
  @first ld.acquire.gpu.global.b32 x, [z+4]; AFTER ld.global.b32 x, [g];"""


@pytest.mark.parametrize(
    ("missing", "report"), [("BEFORE", "which no release covers"), ("AFTER", "only another warp has acquired")]
)
def test_a_release_and_an_acquire_reach_only_as_far_as_barriers_take_them(missing, report):
    def ordered(body):
        return body.replace("BEFORE", "bar.sync 0;").replace("AFTER", "bar.sync 0;")

    run(ordered(HANDOVER), grid=2, check_global_races=True)
    fails(report, ordered(HANDOVER.replace(missing, "")), grid=2, check_global_races=True)


@pytest.mark.parametrize(
    ("start", "finish"), [(BULK_LOAD, LANDED), ("cp.async.cg.shared.global [s], [g], 16;", "cp.async.wait_all;")]
)
def test_a_copy_may_not_start_before_another_block_has_written_its_source(start, finish):
    body = f"""mov.u32 x, %ctaid.x; setp.eq.u32 p, x, 0; @p bra reader;
      st.global.b32 [g], 5; st.release.gpu.global.b32 [g+16], 1; exit;
      reader: EARLY watch: ld.acquire.gpu.global.b32 x, [g+16]; setp.eq.u32 p, x, 0; @p bra watch; LATE {finish}"""
    options = {"threads": 1, "grid": 2, "check_global_races": True}
    run(body.replace("EARLY", "").replace("LATE", start), np.zeros(8, np.int32), **options)
    fails("written while this copy", body.replace("EARLY", start).replace("LATE", ""), np.zeros(8, np.int32), **options)


def test_a_loop_may_not_signal_the_next_kernel_at_each_trip():
    body = "mov.u32 y, 0; again: griddepcontrol.launch_dependents; add.u32 y, y, 1; setp.lt.u32 p, y, N; @p bra again;"
    run(body.replace("N", "1"), check_global_races=True)
    run(body.replace("N", "2"))
    fails("only a block's first signal counts", body.replace("N", "2"), check_global_races=True)


GRID_BARRIER = """ld.param.u64 g, [array]; @!first exit; red.global.add.u32 [g], 1; mov.u32 y, %nctaid.x;
  spin: ld.volatile.global.b32 x, [g]; setp.lt.u32 p, x, y; @p bra spin;"""


@pytest.mark.parametrize(
    ("blocks", "limit"),
    [
        (32, {"threads": 32}),
        (8, {"threads": 256}),
        (2, {"shared": 113 * 1024}),
        (1, {"shared": 113 * 1024 + 1}),
        (3, {"threads": 128, "directives": ".maxnreg 168"}),
        (2, {"threads": 160, "directives": ".maxnreg 136"}),
        (3, {"threads": 256, "directives": ".maxntid 256 .minnctapersm 3"}),
    ],
)
def test_only_so_many_blocks_are_resident(blocks, limit):
    run(GRID_BARRIER, grid=2 * blocks, multiprocessors=2, cooperative=True, **limit)
    fails(f"deadlock.* holds only {2 * blocks} ", GRID_BARRIER, grid=2 * blocks + 1, multiprocessors=2, **limit)
    with pytest.raises(LaunchError, match="too many blocks in a cooperative launch"):
        run("", grid=2 * blocks + 1, multiprocessors=2, cooperative=True, **limit)


def test_a_loaded_address_may_lead_to_any_memory_of_the_process():
    whole = np.zeros(512, np.uint64)
    table, other, body = whole[:128], whole[128:], "ld.global.u64 z, [g]; st.global.b32 [z], 7;"
    table[:] = other.ctypes.data
    run(body, table)
    assert other[0] == 7
    fails("out-of-bounds write .* element 128", "st.global.b32 [g+1024], 7;", table)
    table[:] = 128
    fails("out-of-bounds write .* element 128", "ld.global.u32 x, [g]; mad.wide.u32 g, x, 8, g; st.b32 [g], 7;", table)
    table[:] = 1 << 45  # far from the heap, which may lie near zero
    fails("out-of-bounds write of 4 bytes at address 0x200000000000, which is near no argument", body, table)
    table[:] = table.ctypes.data
    table.flags.writeable = False
    fails("write to read-only", body, table)


def test_tma_reductions_may_overlap():
    array = np.ones(4, np.int32)
    body = BULK_STORE.replace("cp.async.bulk.global", "ld.param.u64 g, [array]; cp.reduce.async.bulk.global")
    run(body.replace("bulk_group", "bulk_group.add.u32") + "cp.async.bulk.wait_group.read 0;", array)
    assert array.tolist() == [1 + sum(range(64))] * 4


@pytest.mark.parametrize(
    ("box", "report"),
    [
        ("[base], [z, {4, 0}]", "misaligned box"),
        ("[base+16], [z, {0, 0}]", "multiple of 128"),
        ("[base+3584], [z, {0, 0}]", "out-of-bounds write of 1024 bytes"),
        ("[base], [z, {0, 0}]", "exits without waiting for it"),
    ],
)
def test_tma_load_faults(box, report):
    body = f"""mov.b64 z, map; cvta.param.u64 z, z; mbarrier.init.shared.b64 [base+2048], 1;
      cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes {box}, [base+2048];"""
    tensor_map = sim.TensorMap(np.zeros((8, 64), np.float16), (8, 64), swizzle=128)
    with pytest.raises(ExecutionError, match=report):
        module(body, ", .param .align 64 .b8 map[128]").run(0, tensor_map, threads=1, shared=4096)


@pytest.mark.parametrize(("row", "faults"), [(8, False), (16, True)])
def test_a_load_that_is_wholly_outside_reads_at_the_base(row, faults):
    body = f"""mov.b64 z, map; cvta.param.u64 z, z; mbarrier.init.shared.b64 [base+2048], 1;
      mbarrier.arrive.expect_tx.shared.b64 _, [base+2048], 1024;
      cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
        [base], [z, {{0, {row}}}], [base+2048];
      spin: mbarrier.try_wait.parity.shared.b64 p, [base+2048], 0; @!p bra spin;"""
    whole = np.zeros((16, 64), np.float16)
    tensor_map = sim.TensorMap(whole, (8, 64), swizzle=128)
    tensor_map.array = np.frombuffer(memoryview(whole[8:]), np.float16)  # all that the launch is told of
    with pytest.raises(ExecutionError, match="reads at the map's base") if faults else contextlib.nullcontext():
        module(body, ", .param .align 64 .b8 map[128]").run(0, tensor_map, threads=1, shared=4096)


@pytest.mark.parametrize(
    ("columns", "box", "swizzle", "report"),
    [
        (60, (8, 8), 0, "stride 120"),
        (64, (8, 4), 0, "8 bytes"),
        (64, (300, 8), 0, "box size 300"),
        (128, (8, 128), 128, "swizzle"),
    ],
)
def test_invalid_tensor_maps(columns, box, swizzle, report):
    with pytest.raises(LaunchError, match=report):
        sim.TensorMap(np.zeros((8, columns), np.float16), box, swizzle=swizzle)


WGMMA = """st.shared.v4.b32 [s], {0, 0, 0, 0}; fence.proxy.async; bar.sync 0; mov.b64 z, 0x800080040;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, {%r4, %r5, %r6, %r7}, z, 0, 1, 1, 0;
  wgmma.commit_group.sync.aligned;"""


@pytest.mark.parametrize(
    ("touch", "report"),
    [
        ("add.f32 x, %r1, %r1;", "read of %r1, an accumulator of the unfinished wgmma at PTX line 17"),
        ("mov.b32 %r2, 0;", "write to %r2, an accumulator"),
        ("mov.b32 %r5, t;", "write to %r5, an operand"),
        ("mov.b32 y, %r0; st.global.b32 [g], y;", "read of y, an accumulator"),
        ("bar.sync 0; st.shared.b32 [s], 1;", "after the wgmma read"),
    ],
)
def test_what_a_wgmma_uses_is_off_limits_until_its_wait(touch, report):
    run(f"{WGMMA} wgmma.wait_group.sync.aligned 0; {touch}", threads=128)
    fails(report, f"{WGMMA} wgmma.wait_group.sync.aligned 1; {touch}", threads=128)


COPY = "cp.async.cg.shared.global [s], [g], 16;"
SIGNALLED_COPY = f"""@first mbarrier.init.shared.b64 [base+2048], 128; bar.sync 0;
  {COPY} EARLY cp.async.mbarrier.arrive.noinc.shared.b64 [base+2048];
  spin: mbarrier.try_wait.parity.shared.b64 p, [base+2048], 0; @!p bra spin; FENCE"""


@pytest.mark.parametrize(
    "reader",
    [
        WGMMA[WGMMA.index("mov.b64") :] + "wgmma.wait_group.sync.aligned 0;",
        BULK_STORE[BULK_STORE.index("cp.async") :] + "cp.async.bulk.wait_group 0;",
    ],
    ids=["wgmma", "TMA"],
)
@pytest.mark.parametrize(
    "copy",
    [
        f"{COPY} EARLY cp.async.wait_all; FENCE bar.sync 0;",
        f"{COPY} EARLY cp.async.wait_all; bar.sync 0; FENCE",
        SIGNALLED_COPY,
    ],
    ids=["by the copier", "after a barrier", "after an mbarrier"],
)
def test_what_cp_async_wrote_needs_a_proxy_fence_once_it_has_landed(copy, reader):
    fenced, too_early = (
        copy.replace(place, "fence.proxy.async.shared::cta;").replace(other, "") + reader
        for place, other in [("FENCE", "EARLY"), ("EARLY", "FENCE")]
    )
    run(fenced, threads=128)
    fails("missing proxy fence: .* follows the cp.async write", too_early, threads=128)
    run(too_early, threads=128, allow_unfenced_copies=True)


def test_wgmma_needs_a_whole_warpgroup():
    fails("all 128 threads", WGMMA)


def test_blocks_of_a_cluster_share_memory():
    body = """mov.u32 x, %cluster_ctarank; st.shared.b32 [s], x; FIRST
      xor.b32 y, x, 1; mapa.shared::cluster.u32 y, s, y; ld.shared::cluster.b32 y, [y];
      mov.u32 x, %ctaid.x; mad.wide.u32 g, x, 4, g; st.global.b32 [g], y; LAST"""
    sync, array = "barrier.cluster.arrive; barrier.cluster.wait;", np.zeros(256, np.int32)
    run(body.replace("FIRST", sync).replace("LAST", sync), array, grid=4, cluster=2)
    assert array.tolist() == [1, 0, 1, 0] * 64
    fails("has exited", body.replace("FIRST", sync).replace("LAST", ""), grid=2, cluster=2)
    fails("race on|nothing has written", body.replace("FIRST", "").replace("LAST", sync), grid=2, cluster=2)


def test_a_block_outlives_the_arrivals_of_its_peer():
    meet = "barrier.cluster.arrive; barrier.cluster.wait;"
    body = f"""@first mbarrier.init.shared.b64 [base], 1; {meet} mov.u32 x, %cluster_ctarank; xor.b32 x, x, 1;
      mapa.shared::cluster.u32 y, base, x; @first mbarrier.arrive.shared::cluster.b64 _, [y];"""
    relaxed = meet.replace("arrive", "arrive.relaxed")
    for ending in (meet, "spin: mbarrier.try_wait.parity.shared.b64 p, [base], 0; @!p bra spin;"):
        run(body + ending, grid=2, cluster=2)
    fails("may have exited before it lands", body + relaxed, grid=2, cluster=2)


def test_a_deadlock_says_what_each_warp_waits_for():
    body = """@first mbarrier.init.shared.b64 [base+8], 3; bar.sync 0; @!low bar.sync 2;
      spin: mbarrier.try_wait.parity.shared.b64 p, [base+8], 0; @!p bra spin;"""
    with pytest.raises(ExecutionError) as caught:
        run(body, threads=128)
    assert str(caught.value).splitlines() == [
        "kernel.py:7:3: error: deadlock: no warp can go on",
        "  in block (0, 0, 0), warp 0 waits at PTX line 16 (kernel.py:7) for phase 0 of the mbarrier at byte 8, "
        "which lacks 3 arrivals and 0 bytes",
        "  in block (0, 0, 0), warps 1 to 3 wait at PTX line 15 (kernel.py:7) for barrier 2, "
        "which 3 of 4 warps have reached",
    ]


def test_a_barrier_does_not_wait_for_warps_that_have_exited():
    run(f"{WRITE} @!low exit; bar.sync 0; {OTHER_WARP} {READ}")


def test_a_long_bounded_spin_is_no_deadlock():
    run("mov.u32 y, 0; spin: ld.volatile.global.b32 x, [g]; add.u32 y, y, 1; setp.lt.u32 p, y, 2000; @p bra spin;")


def test_the_register_budget():
    body = "setp.lt.u32 p, t, 128; @p setmaxnreg.dec.sync.aligned.u32 LOW; @!p setmaxnreg.inc.sync.aligned.u32 240;"
    options = {"threads": 384, "directives": ".maxntid 384"}
    run(body.replace("LOW", "24"), **options)
    fails("overdrawn", body.replace("LOW", "32"), **options)
    fails("cannot take a thread from 168 registers to 176", body.replace("LOW", "176"), **options)


def test_ctrl_c_stops_an_endless_kernel(ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        ctrl_c.start()
        run("again: bra again;")


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        ("ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [g];", {"global_sectors": 16, "fewest_global_sectors": 16}),
        ("st.global.b32 [g], t;", {"global_sectors": 16, "fewest_global_sectors": 4}),
        ("ld.param.u64 g, [array]; ld.global.b32 x, [g];", {"global_sectors": 1, "fewest_global_sectors": 1}),
        ("st.shared.b32 [s], t;", {"shared_wavefronts": 4, "bank_conflicts": 3}),
        ("st.shared.v2.b32 [s], {t, t};", {"shared_wavefronts": 4, "bank_conflicts": 2}),
        ("st.shared.v4.b32 [s], {t, t, t, t};", {"shared_wavefronts": 4, "bank_conflicts": 0}),
        ("add.u32 y, base, t; st.shared.b8 [y], t;", {"shared_wavefronts": 1, "bank_conflicts": 0}),
        ("mad.lo.u32 y, t, 128, base; stmatrix.sync.aligned.m8n8.x2.shared.b16 [y], {t, t};", {"bank_conflicts": 14}),
        ("@!low ld.global.b32 x, [g]; add.u32 x, t, 1;", {"global_sectors": 0, "instructions": 2}),
    ],
)
def test_counters(body, counts):
    _, line = run(body, threads=32)
    assert (line.file, line.line) == ("kernel.py", 7)
    assert {name: getattr(line, name) for name in counts} == counts


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("tex.1d.v4.s32.s32 x, [g];", "PTX line 15: the simulator does not know the instruction `tex.1d.v4.s32.s32`"),
        ("add.wild.s32 x, t, t;", "does not know .wild here"),
        ("add.s32 x, t;", "too few operands"),
        ("add.s32 x, t, t, t;", "too many operands"),
        ("add.s32 1, t, t;", "operand 1 must be a register"),
        ("add.s32 x, t, %r8;", "`%r8` is not declared"),
        ("{ .reg .b32 inner; } mov.b32 inner, 0;", "`inner` is not declared"),
        ("ld.global.v4.b32 {x, y}, [g];", "has 2 elements, not 4"),
        ("bra nowhere;", "no label `nowhere`"),
        ("call missing;", "`missing` is no declared function"),
        ("mov.b32 x, 0 mov.b32 y, 0;", "expected `;`"),
        (".global .pred flag = 1;", "a predicate has no initial value"),
    ],
)
def test_unreadable_ptx(body, report):
    with pytest.raises(PTXASError, match=report):
        module(body)


def test_text_that_ends_early_is_never_a_kernel():
    text = FRAME.format(body=WGMMA + BULK_STORE, parameters="", directives=".maxntid 128").rstrip()
    for length in range(len(text)):
        with pytest.raises((PTXASError, LaunchError)):
            sim.Module(text[:length]).run(0, threads=128)


@pytest.mark.parametrize(
    ("arguments", "options", "report"),
    [
        ((), {}, "takes 1 arguments, not 0"),
        ((np.int32(1),), {}, "has 8 bytes, not 4"),
        ((1 << 64,), {}, "does not fit"),
        (("text",), {}, "cannot be a str"),
        ((0,), {"entry": "other"}, "no entry `other`; it has k"),
        ((0,), {"threads": 64}, r"needs blocks of \(32, 1, 1\) threads"),
        ((0,), {"grid": (1, 1 << 16)}, "exceeds"),
        ((0,), {"grid": -1}, "`grid` must be"),
        ((0,), {"grid": 3, "cluster": 2}, "no multiple of the cluster"),
    ],
)
def test_refused_launches(arguments, options, report):
    with pytest.raises(LaunchError, match=report):
        module("", directives=".reqntid 32").run(*arguments, **{"threads": 32, **options})


def test_shared_memory_is_limited():
    run("", shared=227 * 1024)
    with pytest.raises(OutOfResources, match="shared memory"):
        run("", shared=227 * 1024 + 1)


# One warp builds a map of the array's first 16 bytes at its byte 1024, copies by it, and builds it again.
FIELDS = ["global_address.b64 [base], g", "box_dim.b32 [base], 0, 16", "global_dim.b32 [base], 0, 16"]
FIELDS += ["element_stride.b32 [base], 0, 1"]
FILL_IN = (
    "ld.param.u64 g, [array]; add.u64 z, g, 1024; st.shared.v4.b32 [s], {0, 0, 0, 0}; bar.warp.sync -1;"
    + "".join(f"@first tensormap.replace.tile.{field.replace('.b', '.shared::cta.b1024.b')};" for field in FIELDS)
)
PUBLISH = "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [z], [base], 128;"
ACQUIRE = "fence.proxy.tensormap::generic.acquire.gpu [z], 128;"
SHRINK = "@first tensormap.replace.tile.global_dim.global.b1024.b32 [z], 0, 8;"
RELEASE = "fence.proxy.tensormap::generic.release.gpu; bar.warp.sync -1;"
LOAD_BY_MAP = """@first mbarrier.init.shared.b64 [base+2048], 1; bar.warp.sync -1;
  @first mbarrier.arrive.expect_tx.shared.b64 _, [base+2048], 16;
  @first cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes
    [base+1024], [z, {0}], [base+2048];"""
AWAIT_LOAD = "spin: mbarrier.try_wait.parity.shared.b64 p, [base+2048], 0; @!p bra spin;"
STORE_BY_MAP = """fence.proxy.async; bar.warp.sync -1;
  @first cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [z, {0}], [base+256]; cp.async.bulk.commit_group;"""
AWAIT_STORE = "cp.async.bulk.wait_group 0;"


@pytest.mark.parametrize(
    ("steps", "report"),
    [
        ([ACQUIRE, LOAD_BY_MAP, AWAIT_LOAD, PUBLISH], None),
        ([ACQUIRE, STORE_BY_MAP, AWAIT_STORE, PUBLISH], None),
        ([SHRINK, RELEASE, ACQUIRE, LOAD_BY_MAP, AWAIT_LOAD], None),
        ([LOAD_BY_MAP, AWAIT_LOAD], "missing tensor map fence.*acquire in this block"),
        ([ACQUIRE, PUBLISH, STORE_BY_MAP, AWAIT_STORE], "missing tensor map fence.*acquire in this block"),
        ([SHRINK, ACQUIRE, LOAD_BY_MAP, AWAIT_LOAD], "missing tensor map fence.*release after the write"),
        ([ACQUIRE, LOAD_BY_MAP, PUBLISH, AWAIT_LOAD], "rewrites a tensor map that the copy .* may still be reading"),
        ([ACQUIRE, STORE_BY_MAP, PUBLISH, AWAIT_STORE], "rewrites a tensor map that the copy .* may still be reading"),
    ],
)
def test_a_map_that_the_kernel_builds(steps, report):
    storage = np.zeros(2048, np.uint8)
    array = storage[-storage.ctypes.data % 128 :]
    with pytest.raises(ExecutionError, match=f"(?s){report}") if report else contextlib.nullcontext():
        run(FILL_IN + PUBLISH + "".join(steps), array, threads=32)
