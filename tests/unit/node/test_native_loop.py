"""The loop that launches collectives."""

import ctypes
import struct

import pytest
import unicorn
from unicorn import arm64_const as arm

from nccl_sweep.components.node.ranks import native_loop

CALLS = [tuple(range(1 << 63, (1 << 63) + 8)), (1, 2, 3, 4, 5, 6, 7, 8), (0,) * 8, (9,) * 8]
STATUSES = pytest.mark.parametrize(("statuses", "first"), [([0, 0, 0, 0], 0), ([0, 5, 3, 0], 5)])


@STATUSES
@pytest.mark.parametrize("native", [True, False])
def test_every_call_is_made_and_the_first_error_given(monkeypatch, native, statuses, first):
    assert native_loop._loop()
    if not native:
        monkeypatch.setattr(native_loop, "_loop", lambda: None)
    seen = []

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 8)
    def function(*arguments):
        seen.append(arguments)
        return statuses[len(seen) - 1]

    run = native_loop.bound(b"".join(native_loop.row(function, *call) for call in CALLS))
    assert (run(), seen) == (first, CALLS)


@STATUSES
def test_the_code_for_arm_does_the_same_in_an_emulator(statuses, first):
    code, function, end, table, stack = range(0x1000, 0x6000, 0x1000)
    cpu, seen = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM), []
    x = [getattr(arm, f"UC_ARM64_REG_X{number}") for number in range(31)]
    cpu.mem_map(code, stack)
    cpu.mem_write(code, native_loop.MACHINE_CODE["aarch64"])
    cpu.mem_write(function, bytes.fromhex("c0035fd6"))  # ret
    cpu.mem_write(table, b"".join(struct.pack("9Q", function, *call) for call in CALLS))
    kept = {x[number]: number for number in range(19, 30)} | {arm.UC_ARM64_REG_SP: stack}
    cpu.reg_write_batch(list((kept | {x[0]: table, x[1]: 72 * len(CALLS), x[30]: end}).items()))

    def called(*_):
        assert cpu.reg_read(arm.UC_ARM64_REG_SP) % 16 == 0
        seen.append(tuple(map(cpu.reg_read, x[:8])))
        cpu.reg_write_batch([(register, statuses[len(seen) - 1]) for register in x[:19]])

    cpu.hook_add(unicorn.UC_HOOK_CODE, called, begin=function, end=function)
    cpu.emu_start(code, end, count=1000)
    assert (cpu.reg_read(x[0]), seen, {register: cpu.reg_read(register) for register in kept}) == (first, CALLS, kept)
