"""One PTX instruction as C++, in terms of prelude.h. An unknown one is an error, never passed over."""

import re

_TYPE = re.compile(r"[usbf](8|16|32|64)|pred")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s][^,]*")
_COORDINATES = {"tid": "threadIdx", "ntid": "blockDim", "ctaid": "blockIdx", "nctaid": "gridDim"}
_SPECIAL_REGISTERS = {"%laneid": "lane()", "WARP_SZ": "32"} | {
    f"%{register}.{axis}": f"{variable}.{axis}"
    for register, variable in _COORDINATES.items()
    for axis in "xyz"
}

# With the operands as {0}, {1} and {2}.
_EXPRESSIONS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "divided({0}, {1})",
    "rem": "{1} ? {0} % {1} : {0}",
    "fma": "fused({0}, {1}, {2})",
    "neg": "-{0}",
    "abs": "magnitude({0})",
    "min": "smaller({0}, {1})",
    "max": "larger({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "inverted({0})",
    "rcp": "1 / {0}",
    "sqrt": "__builtin_sqrt({0})",
    "rsqrt": "1 / __builtin_sqrt({0})",
    "ex2": "__builtin_exp2({0})",
    "lg2": "__builtin_log2({0})",
    "copysign": "__builtin_copysign({1}, {0})",
    "prmt": "permuted({0}, {1}, {2})",
}
# These take an unsigned count, or two, after operands of the instruction's own type: so many of those.
_BIT_FUNCTIONS = {"shl": 1, "shr": 1, "bfe": 1, "bfi": 2, "popc": 1, "clz": 1}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_COMPARISONS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_WHOLE_ROUNDINGS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_DIRECTED_ROUNDINGS = {"rz": "TOWARD_ZERO", "rm": "DOWNWARD", "rp": "UPWARD"}


def identifier(name):
    return "ptx_" + name.replace("%", "_").replace("$", "S")


def width(kind):
    return 1 if kind == "pred" else int(kind[1:])


def _items(operand):
    """Of a vector or a list of arguments."""
    return [item.strip() for item in operand.strip("{}()").split(",") if item.strip()]


class Instruction:
    """`@guard opcode.modifier.type target, source, ...`"""

    def __init__(self, text, addresses):
        self.text, self.addresses = text, addresses
        self.guard, name, operands = re.match(r"(?:@(\S+)\s+)?([\w.:]+)(.*)", text, re.DOTALL).groups()
        self.opcode, *self.modifiers = name.split(".")
        self.kinds = [modifier for modifier in self.modifiers if _TYPE.fullmatch(modifier)]
        self.kind = self.kinds[-1] if self.kinds else None
        self.operands = [operand.strip() for operand in _OPERAND.findall(operands)]

    def translate(self):
        code = getattr(self, f"_{self.opcode}", self._arithmetic)(*self.operands)
        return f"if ({self.read(self.guard, 'pred')}) {{ {code} }}" if self.guard else f"{{ {code} }}"

    # Operands

    def bits(self, operand):
        if operand.startswith("!"):
            return "!" + self.read(operand[1:], "pred")
        if re.match(r"0[fdFD][0-9A-Fa-f]{8}", operand):  # a float, by its bits
            return f"0x{operand[2:]}ull"
        if re.match(r"-?\d", operand):
            return f"u64({operand.rstrip('U')}ull)"
        return _SPECIAL_REGISTERS.get(operand) or self.addresses.get(operand) or identifier(operand)

    def read(self, operand, kind=None):
        return self._flushed(f"as<{kind or self.kind}>({self.bits(operand)})", kind or self.kind)

    def write(self, operand, value, kind=None):
        value = f"{kind or self.kind}({value})"
        if direction := self.chosen(_DIRECTED_ROUNDINGS):
            value = f"rounded({_DIRECTED_ROUNDINGS[direction]}, [&] {{ return {value}; }})"
        value = self._flushed(value, kind or self.kind)
        return f"(void){value};" if operand == "_" else f"{identifier(operand)} = bits_of({value});"

    def _flushed(self, value, kind):
        return f"flushed({value})" if kind == "f32" and "ftz" in self.modifiers else value

    def address(self, operand):
        base, _, offset = operand.strip("[]").partition("+")
        address = f"({self.bits(base.strip())} + ({offset or 0}))"
        is_shared = any(modifier.startswith("shared") for modifier in self.modifiers)
        return f"(u64(shared_memory) + u32{address})" if is_shared else address

    def chosen(self, choices):
        return next((modifier for modifier in self.modifiers if modifier in choices), None)

    # Control

    def _ret(self):
        return "return;"

    _exit = _ret

    def _trap(self):
        return 'trap("trap");'

    def _bra(self, label):
        return f"goto {identifier(label)};"

    def _call(self, *operands):
        name = next(operand for operand in operands if not operand.startswith("("))
        passed = [item for operand in operands if operand != name for item in _items(operand)]
        pointers = "".join(f"(char*){self.bits(item)}, " for item in passed)
        return f"char* passed[] = {{{pointers}nullptr}}; {identifier(name)}(passed);"

    # Moving data

    def _accessed(self, address, count):
        alignment = 1 if "param" in self.modifiers else count * width(self.kind) // 8
        kind = self.kind.replace("f", "b")  # floats move as bits
        return f"auto* place = aligned<{kind}>({self.address(address)}, {alignment});"

    def _ld(self, targets, address):
        loads = [
            f"{identifier(item)} = place[{at}];" for at, item in enumerate(_items(targets)) if item != "_"
        ]
        return self._accessed(address, len(_items(targets))) + "".join(loads)

    def _st(self, address, sources):
        stores = [f"place[{at}] = {self.bits(item)};" for at, item in enumerate(_items(sources))]
        return self._accessed(address, len(stores)) + "".join(stores)

    def _mov(self, target, source):
        """Either side may be a vector of parts, lowest first."""
        targets, sources, size = _items(target), _items(source), width(self.kind)
        if len(targets) == len(sources) == 1:
            return f"{identifier(targets[0])} = {self.bits(sources[0])};"
        part = size // max(len(targets), len(sources))
        if len(sources) > 1:
            parts = [f"u64({self.read(item, f'u{part}')}) << {at * part}" for at, item in enumerate(sources)]
            return self.write(target, " | ".join(parts), "u64")
        parts = [self.write(item, f"whole >> {at * part}", f"u{part}") for at, item in enumerate(targets)]
        return f"const u64 whole = {self.bits(source)}; {''.join(parts)}"

    def _selp(self, target, chosen, other, condition):
        selected = f"{self.read(condition, 'pred')} ? {self.bits(chosen)} : {self.bits(other)}"
        return f"{identifier(target)} = {selected};"

    def _cvta(self, target, source):
        """Between generic addresses and those of one space, which differ only for shared memory."""
        shift = "u64(shared_memory)" if "shared" in self.modifiers else "0"
        return self.write(target, f"{self.bits(source)} {'-' if 'to' in self.modifiers else '+'} {shift}")

    def _cvt(self, target, source):
        kind, value = self.kinds[0], self.read(source)
        if rounding := self.chosen(_WHOLE_ROUNDINGS):
            value = f"__builtin_{_WHOLE_ROUNDINGS[rounding]}({value})"
        if kind[0] != "f" and (self.kind[0] == "f" or "sat" in self.modifiers):
            value = f"saturated<{kind}>({value})"
        elif "sat" in self.modifiers:
            value = f"smaller<f64>(larger<f64>({value}, 0), 1)"
        return self.write(target, value, kind)

    def _atom(self, target, address, value, replacement=None):
        operation = self.chosen({"cas", "exch", *_EXPRESSIONS})
        if operation == "cas":
            updated = f"old == {self.read(value)} ? {self.read(replacement)} : old"
        else:
            updated = _EXPRESSIONS.get(operation, "{1}").format("old", self.read(value))
        place = f"auto* place = aligned<{self.kind}>({self.address(address)}, {width(self.kind) // 8});"
        return f"{place} const auto old = *place; *place = {updated}; {self.write(target, 'old')}"

    def _red(self, address, value):
        return self._atom("_", address, value)

    # Between threads, which never run at once

    def _membar(self):
        return ""

    _fence = _membar

    def _bar(self, *operands):
        if "warp" in self.modifiers:
            return f"warp_barrier({self.bits(operands[0])});"
        if "red" not in self.modifiers:
            return "barrier(false);"
        outcome = {"or": "votes > 0", "popc": "votes"}[self.chosen({"or", "popc"})]
        vote = self.read(operands[-1], "pred")
        return f"const int votes = barrier({vote}); {self.write(operands[0], outcome)}"

    _barrier = _bar

    def _shfl(self, targets, *sources):
        target, _, in_range = targets.partition("|")
        mode = self.chosen({"up", "down", "bfly", "idx"}).upper()
        shuffled = f"shuffled({mode}, {', '.join(map(self.read, sources))}, in_range)"
        results = self.write(target, shuffled) + self.write(in_range or "_", "in_range", "pred")
        return f"bool in_range; {results}"

    def _vote(self, target, vote, mask):
        votes = f"ballot({self.read(vote, 'pred')}, {self.bits(mask)})"
        everyone = f"!ballot(!{self.read(vote, 'pred')}, {self.bits(mask)})"
        return self.write(target, {"ballot": votes, "any": votes, "all": everyone}[self.modifiers[1]])

    def _redux(self, target, value, mask):
        combined = _EXPRESSIONS[self.chosen(_EXPRESSIONS)].format("a", "b")
        combine = f"[](auto a, auto b) {{ return {combined}; }}"
        return self.write(target, f"reduced({self.read(value)}, {self.bits(mask)}, {combine})")

    # Arithmetic

    def _setp(self, target, first, second):
        test, first, second = self.modifiers[0], self.read(first), self.read(second)
        unordered = f"unordered({first}, {second})"
        if test in ("nan", "num"):
            return self.write(target, unordered if test == "nan" else f"!{unordered}", "pred")
        # With a NaN, "ltu" and its like hold, and the others do not.
        comparison = f"{first} {_COMPARISONS[test[:2]]} {second}"
        return self.write(target, f"{unordered} ? {int(test[2:] == 'u')} : {comparison}", "pred")

    def _mul(self, target, first, second, addend=None):
        if self.kind[0] == "f":
            return self._arithmetic(target, first, second)
        size = width(self.kind)
        product = f"__int128({self.read(first)}) * {self.read(second)}"
        product = (
            f"high_product({self.read(first)}, {self.read(second)})" if "hi" in self.modifiers else product
        )
        kind = f"{self.kind[0]}{2 * size}" if "wide" in self.modifiers else self.kind
        return self.write(target, f"{product} + {self.bits(addend or '0')}", kind)

    _mad = _mul

    def _shf(self, target, low, high, count):
        both = f"(u64({self.read(high)}) << 32 | {self.read(low)})"
        count = (
            f"smaller(32u, {self.read(count)})" if "clamp" in self.modifiers else f"{self.read(count)} % 32"
        )
        return self.write(
            target, f"{both} << {count} >> 32" if "l" in self.modifiers else f"{both} >> {count}"
        )

    def _arithmetic(self, target, *sources):
        if typed := _BIT_FUNCTIONS.get(self.opcode):
            passed = [
                *map(self.read, sources[:typed]),
                *(self.read(count, "u32") for count in sources[typed:]),
            ]
            return self.write(target, f"{self.opcode}({', '.join(passed)})")
        if self.opcode not in _EXPRESSIONS or not self.kind or {"cc", "sat"} & set(self.modifiers):
            raise NotImplementedError(f"the mock CUDA runtime does not know the instruction {self.text!r}")
        return self.write(target, _EXPRESSIONS[self.opcode].format(*map(self.read, sources)))
