"""Calling a table of C functions without the interpreter between them.

A short collective takes about as long as its launch, and Python adds 1 to 5 us to each: a fifth and more of the time
that nccl-tests reports. A user's image may have no compiler, so the loop is here as machine code. In C it is:

    int run(Row *row, size_t size_bytes) {
        int first = 0;
        for (Row *end = (void *)row + size_bytes; row < end; row++) {
            int status = row->function(row->arguments[0], ..., row->arguments[7]);
            first = first ? first : status;
        }
        return first;
    }

It goes on after an error, so that a group of calls is still closed.
"""

import ctypes
import functools
import mmap
import platform
import struct
from collections.abc import Callable
from typing import Any

_ROW = struct.Struct("9Q")
MACHINE_CODE = {
    "x86_64": bytes.fromhex(
        "53 55 4154"  # push rbx; push rbp; push r12
        "4889fb 488d2c37 4531e4"  # mov rbx, rdi; lea rbp, [rdi+rsi]; xor r12d, r12d
        "ff7340 ff7338"  # next: push [rbx+64]; push [rbx+56]
        "488b7b08 488b7310 488b5318"  # mov rdi, [rbx+8]; mov rsi, [rbx+16]; mov rdx, [rbx+24]
        "488b4b20 4c8b4328 4c8b4b30"  # mov rcx, [rbx+32]; mov r8, [rbx+40]; mov r9, [rbx+48]
        "ff13 4883c410"  # call [rbx]; add rsp, 16
        "4585e4 440f44e0"  # test r12d, r12d; cmovz r12d, eax
        "4883c348 4839eb 72cc"  # add rbx, 72; cmp rbx, rbp; jb next
        "4489e0 415c 5d 5b c3"  # mov eax, r12d; pop r12; pop rbp; pop rbx; ret
    ),
    "aarch64": bytes.fromhex(
        "f353bea9 f57b01a9"  # stp x19, x20, [sp, -32]!; stp x21, x30, [sp, 16]
        "f30300aa 1400018b 15008052"  # mov x19, x0; add x20, x0, x1; mov w21, 0
        "608640a9 628e41a9"  # next: ldp x0, x1, [x19, 8]; ldp x2, x3, [x19, 24]
        "649642a9 669e43a9"  # ldp x4, x5, [x19, 40]; ldp x6, x7, [x19, 56]
        "708644f8 00023fd6"  # ldr x16, [x19], 72; blr x16
        "bf020071 1500951a"  # cmp w21, 0; csel w21, w0, w21, eq
        "7f0214eb e3feff54"  # cmp x19, x20; b.lo next
        "e003152a f57b41a9 f353c2a8 c0035fd6"  # mov w0, w21; ldp x21, x30, [sp, 16]; ldp x19, x20, [sp], 32; ret
    ),
}


def row(function: Any, *arguments: int) -> bytes:
    """A call of a ctypes function that takes up to eight integers or addresses, and gives a status."""
    return _ROW.pack(ctypes.c_uint64.from_buffer(function).value, *arguments, *[0] * (8 - len(arguments)))


def bound(table: bytes) -> Callable[[], int]:
    """A function that makes the calls of one row or more, and gives the first status that is not 0."""
    if loop := _loop():
        return functools.partial(loop, table, len(table))
    kind = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 8)
    calls = [functools.partial(kind(address), *arguments) for address, *arguments in _ROW.iter_unpack(table)]
    return lambda: next(filter(None, [call() for call in calls]), 0)


@functools.cache
def _loop() -> Any:
    """None on another processor, and where a security policy forbids new code."""
    if not (code := MACHINE_CODE.get(platform.machine())):
        return None
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
    page.write(code)
    start = ctypes.c_char.from_buffer(page)
    if ctypes.CDLL(None).mprotect(ctypes.byref(start), ctypes.c_size_t(mmap.PAGESIZE), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    loop: Any = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)(ctypes.addressof(start))
    loop.page = page  # or it would be unmapped
    return loop
