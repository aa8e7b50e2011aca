/* Written by `tenonc runtime`. Linked into a program, as C or as C++, it executes an extension's instructions from
 * their illegal-instruction traps. With TENON_COUNTS=1 in the environment, it says at exit how often each one ran. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_UNUSED __attribute__((unused))
#define TENON_HELPER TENON_UNUSED static
#define TENON_LET TENON_UNUSED const tenon_bits

/* Every scalar, and every lane of a vector, is held as its bits, zero-extended. */
__extension__ typedef unsigned __int128 tenon_bits;
__extension__ typedef __int128 tenon_signed_bits;

/* The decoder's tables. An operand has TENON_STRIDE slots: its value, or else an address's components and parts. */
enum { TENON_BASE, TENON_INDEX, TENON_SCALE, TENON_DISPLACEMENT, TENON_FIRST_PART };
enum { TENON_REGISTER, TENON_NUMBER, TENON_ADDRESS };
enum { TENON_EQUAL, TENON_UNEQUAL, TENON_SAME };
enum { TENON_WHOLE, TENON_ZERO_32, TENON_SIGN_32 };
struct tenon_span { int first, count; };
struct tenon_field { int slot, from, width, to; };
struct tenon_word { int bits; bool is_little_endian, is_optional; uint64_t mask, constant; struct tenon_span fields; };
struct tenon_guard { int kind, slot, other_slot; uint64_t mask, value; };
/* The words of an address's part, or with no operand (-1), words of the instruction's own. */
struct tenon_chunk { int operand, part; struct tenon_span words; };
struct tenon_number { bool is_signed, is_relative; };
struct tenon_form {
    bool has_base, has_index;
    int extension;
    struct tenon_number displacement;
    struct tenon_span guards, parts;
};
struct tenon_member { uint64_t number; int id; };
struct tenon_operand { int kind; struct tenon_number number; struct tenon_span members, forms; };
struct tenon_encoding { int instruction; struct tenon_span operands, chunks, guards; };
/* A register of the target has a DWARF number; a pair has parts; any other lives in this file. */
struct tenon_register { int dwarf_number; unsigned clears_above; bool is_zero; struct tenon_span parts; };
