// What Python calls in a kernel's library. It follows the kernel's source, with EMULATOR_KERNEL naming the kernel.
#pragma once
#include "device.h"

#define EMULATOR_EXPORT extern "C" __attribute__((externally_visible, no_sanitize("thread", "undefined")))

// Every `extern __shared__` array is made an alias of this one.
__attribute__((used)) __shared__ char emulator_dynamic_shared[EMULATOR_MAX_SHARED];
// The linker's marks around this library, which holds the kernel's constants.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start, _end;

namespace emulator {

// NumPy's letter for each kind of type. 'V' stands for a struct or void.
template <class T> constexpr char kind = 'V';
#define EMULATOR_KIND(T, letter) template <> constexpr char kind<T> = letter;
EMULATOR_KIND(bool, 'b')
EMULATOR_KIND(char, 'i')
EMULATOR_KIND(signed char, 'i')
EMULATOR_KIND(short, 'i')
EMULATOR_KIND(int, 'i')
EMULATOR_KIND(long, 'i')
EMULATOR_KIND(long long, 'i')
EMULATOR_KIND(unsigned char, 'u')
EMULATOR_KIND(unsigned short, 'u')
EMULATOR_KIND(unsigned, 'u')
EMULATOR_KIND(unsigned long, 'u')
EMULATOR_KIND(unsigned long long, 'u')
EMULATOR_KIND(float, 'f')
EMULATOR_KIND(double, 'f')

template <class T> constexpr int size = sizeof(T);
template <> constexpr int size<void> = 1;

struct Parameter { int is_pointer, is_writable, kind, size; };  // mirrored in kernel.py
template <class T> constexpr Parameter parameter = {false, false, kind<T>, size<T>};
template <class T> constexpr Parameter parameter<T*> = {true, true, kind<T>, size<T>};
template <class T> constexpr Parameter parameter<volatile T*> = parameter<T*>;
template <class T> constexpr Parameter parameter<const T*> = {true, false, kind<T>, size<T>};
template <class T> constexpr Parameter parameter<const volatile T*> = parameter<const T*>;

template <size_t...> struct Positions {};

template <class... Types> EMULATOR_UNCHECKED int describe(void (*)(Types...), Parameter* out) {
    ((*out++ = parameter<Types>), ...);
    return sizeof...(Types);
}

template <class... Types, size_t... positions>
EMULATOR_UNCHECKED void call(void (*kernel)(Types...), void** arguments, Positions<positions...>) {
    kernel(*static_cast<Types*>(arguments[positions])...);
}

template <class... Types> EMULATOR_INLINE auto positions_of(void (*)(Types...)) {
    return Positions<__integer_pack(sizeof...(Types))...>{};
}

}  // namespace emulator

EMULATOR_EXPORT int emulator_describe(emulator::Parameter* out) { return emulator::describe(&EMULATOR_KERNEL, out); }
EMULATOR_EXPORT void emulator_run_thread(void** arguments) {
    emulator::call(&EMULATOR_KERNEL, arguments, emulator::positions_of(&EMULATOR_KERNEL));
}
EMULATOR_EXPORT char* emulator_shared_origin() { return emulator_dynamic_shared; }
EMULATOR_EXPORT char* emulator_image_start() { return &__ehdr_start; }
EMULATOR_EXPORT char* emulator_image_end() { return &_end; }
