"""The structure of a PTX module: its functions, variables, registers and labels."""

import re

from .instructions import Instruction, identifier, width

_LINKAGE = r"(?:\.(?:visible|weak|extern)\s+)*"
_IGNORED = re.compile(
    r"//.*|^\s*\.(?:version|target|address_size|loc|file|pragma|maxntid|minnctapersm)\b.*", re.MULTILINE
)
_FUNCTION = re.compile(
    rf"\s*{_LINKAGE}\.(?:entry|func)\s*(?P<result>\([^)]*\))?\s*(?P<name>[\w$]+)\s*(?P<parameters>\([^)]*\))?"
    r"[^{;]*(?P<ending>[{;])"
)
_STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+):(?!:)|(?P<text>[^;]*);)")
_VARIABLE = re.compile(
    rf"{_LINKAGE}\.(?P<space>shared|local|param|global|const)\s+(?:\.align \d+\s+)?\.(?P<kind>\w+)\s+"
    r"(?P<name>[\w$]+)(?:\[(?P<length>\d*)\])?(?:\s*=\s*\{?(?P<values>[^}]*))?"
)


def translate(text):
    """C++ with a function for each of the module's. It takes an array of pointers to the arguments."""
    return _Module().translate(_IGNORED.sub("", text).rstrip())


class _Module:
    def __init__(self):
        self.addresses = {}  # of each variable and parameter, as a C++ expression
        self.shared_bytes = 0
        self.depth = 0  # of braces

    def translate(self, text):
        lines, place = ['#include "prelude.h"'], 0
        while place < len(text):
            if not self.depth and (found := _FUNCTION.match(text, place)):
                lines.append(self._function(found))
            else:
                found = _STATEMENT.match(text, place)
                lines.append(self._statement(**found.groupdict()))
            place = found.end()
        return "\n".join(lines)

    def _function(self, found):
        head = f'extern "C" void {identifier(found["name"])}(char** arguments)'
        if ".extern" in found[0]:  # the device's printf and assert
            return head + ' { trap("a call of the device runtime"); }'
        if found["ending"] == ";":
            return head + ";"
        declared = (found["result"] or "") + (found["parameters"] or "")
        for number, name in enumerate(re.findall(r"([\w$]+)(?:\[\d+\])?\s*[,)]", declared)):
            self.addresses[name] = f"u64(arguments[{number}])"
        self.depth = 1
        return head + " {"

    def _statement(self, brace, label, text):
        if brace:
            self.depth += 1 if brace == "{" else -1
            return brace
        if label:
            return f"{identifier(label)}:;"
        if text.startswith(".reg"):
            return _registers(text)
        if text.startswith("."):
            return self._variable(**_VARIABLE.match(text).groupdict())
        return Instruction(text.strip(), self.addresses).translate() if text.strip() else ""

    def _variable(self, space, kind, name, length, values):
        if space == "shared":  # its address is an offset into the block's shared memory
            self.addresses[name] = "DYNAMIC_SHARED" if length == "" else f"u64({self.shared_bytes})"
            self.shared_bytes += -(-int(length or 1) * width(kind) // 128) * 16
            return ""
        self.addresses[name] = f"u64({identifier(name)})"
        values = re.sub(r"\b0[df]", "0x", values or "")  # floats are written as their bits
        storage, initializer = "" if self.depth else "static", f" = {{{values}}}" if values else ""
        return f"alignas(16) {storage} u{width(kind)} {identifier(name)}[{length or 1}]{initializer};"


def _registers(text):
    """`%r<3>` declares %r0 to %r2. Each holds its bits in 64, whatever its type."""
    names = []
    for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", re.sub(r"^\.reg\s*\.\w+", "", text)):
        names += [f"{name}{number}" for number in range(int(count))] if count else [name]
    return f"u64 {', '.join(map(identifier, names))};"
