//! Declares intrinsics in C and C++. An assembler label takes a call through a compiler that knows nothing of them.

use std::fmt::Write;

use tenonc_ir::{Result, Type};
use tenonc_isa::{
    AccessInfo, Direction, Effects, Externals, Identifiers, Instruction, Intrinsic, Isa, OperandKind, Piece,
};

use crate::c::{self, Types};

/// Keywords, and what compilers and the usual headers define.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await \
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete \
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable \
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast \
    requires restrict return short signed sizeof static static_assert static_cast struct switch template this \
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void \
    volatile while xor xor_eq int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t size_t \
    I NULL linux unix errno main std assert abort abs clock close div exit ffs free index labs ldiv malloc open \
    pause rand random read remove select signal sleep sync time wait write memchr memcmp memcpy memmove memset \
    strchr strcmp strcpy strlen cbrt ceil cos exp fabs fdim floor fma fmaf fmax fmin fmod hypot log pow remainder \
    rint round sin sqrt tan trunc";

/// The header for the intrinsics that `isa` has and `base` has not.
pub fn header(base: &Isa, isa: &Isa) -> Result<String> {
    let externals = Externals::new(base, isa)?;
    let mut reserved = Identifiers::default();
    let symbols = externals.functions.iter().map(|function| function.name.as_str());
    RESERVED.split_whitespace().chain(symbols).for_each(|word| drop(reserved.claim(word)));

    let (mut types, mut names, mut body) = (Types::default(), reserved.clone(), String::new());
    for intrinsic in &isa.intrinsics[base.intrinsics.len()..] {
        let name = names.claim(intrinsic.name.trim_start_matches("llvm."));
        let declaration = declaration(isa, intrinsic, &name, &mut types, reserved.clone());
        body += &declaration.map_err(|error| error.with_place(format!("in `{}`", intrinsic.name)))?;
    }
    if !externals.functions.is_empty() {
        body += "/* To run without the hardware, define these: they compute what the description leaves opaque. */\n";
        for function in &externals.functions {
            writeln!(body, "{};", types.prototype(function)?).ok();
        }
        body += "\n";
    }
    // Headers for different extensions may be included together.
    let guard = body.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte));
    let typedefs = types.typedefs();
    Ok(format!(
        "/* Written by `tenonc header`. Compile its users with `clang -emit-llvm`, then with `tenonc --ext`. */\n\
         #ifndef TENON_INTRINSICS_{guard:08X}\n#define TENON_INTRINSICS_{guard:08X}\n\n\
         #include <stdbool.h>\n#include <stdint.h>\n\n\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{typedefs}{}{body}\
         /* Defined by the trap runtime: how often the instruction of this name has run. */\n\
         uint64_t tenon_count(const char *instruction);\n\n\
         #ifdef __cplusplus\n}}\n#endif\n\n#endif\n",
        if typedefs.is_empty() { "" } else { "\n" }
    ))
}

fn declaration(
    isa: &Isa,
    intrinsic: &Intrinsic,
    name: &str,
    types: &mut Types,
    mut names: Identifiers,
) -> Result<String> {
    let instruction = &isa[intrinsic.opcode];
    let mut spell = |index: usize, ty: Type| match pointer(isa, instruction, index) {
        Some((pointee, is_written)) => {
            let pointee = types.name(pointee).unwrap_or_else(|_| "void".into());
            Ok(format!("{}{pointee} *", if is_written { "" } else { "const " }))
        }
        None => types.name(ty),
    };
    let (mut params, mut notes) = (Vec::new(), String::new());
    for (index, &ty) in instruction.inputs().zip(&intrinsic.params) {
        let name = names.claim(&instruction.operands[index].name);
        if let OperandKind::Immediate(range) = instruction.operands[index].kind {
            write!(notes, "\n   {name} is a constant, {range}.").ok();
        }
        params.push(c::declare(&spell(index, ty)?, &name));
    }
    // A C compiler would return a structure as its ABI says, so further results go through pointers.
    let mut result = "void".to_owned();
    for (position, (index, &ty)) in instruction.results().zip(&intrinsic.results).enumerate() {
        let operand = &instruction.operands[index].name;
        if position == 0 {
            result = spell(index, ty)?;
            write!(notes, "\n   Returns {}.", c::inert(operand)).ok();
        } else {
            params.push(c::declare(&spell(index, ty)?, &format!("*{}", names.claim(&format!("{operand}_out")))));
        }
    }
    let piece = |piece: Piece<'_>| match piece {
        Piece::Text(text) => c::inert(text),
        Piece::Operand(index) => c::inert(&instruction.operands[usize::from(index % Piece::LOW_PART)].name),
    };
    let syntax: String = instruction.syntax.iter().take(1).flat_map(|template| template.pieces()).map(piece).collect();
    Ok(format!(
        "/* {syntax}{notes} */\n{}({})\n    __asm__(\"{}\") __attribute__((nothrow{}));\n\n",
        c::declare(&result, name),
        c::parameters(&params),
        c::inert(&intrinsic.name),
        purity(isa, intrinsic),
    ))
}

/// If an operand is an address or the base of one: what it points to, and whether that may be written.
fn pointer(isa: &Isa, instruction: &Instruction, index: usize) -> Option<(Type, bool)> {
    let can_be_base = |index: usize| match instruction.operands[index].kind {
        OperandKind::Address(_) => true,
        OperandKind::Register { ty, .. } => ty == isa.pointer,
        _ => false,
    };
    let base = |access: &AccessInfo| {
        access.terms.iter().filter(|term| term.1 == 1).map(|term| usize::from(term.0)).find(|&term| can_be_base(term))
    };
    let accesses: Vec<&AccessInfo> = instruction.accesses.iter().filter(|access| base(access) == Some(index)).collect();
    let Some(first) = accesses.first() else {
        let is_address = matches!(instruction.operands[index].kind, OperandKind::Address(_));
        return is_address.then_some((Type::VOID, instruction.effects.contains(Effects::WRITES_MEMORY)));
    };
    let pointee = if accesses.iter().all(|access| access.ty == first.ty) { first.ty } else { Type::VOID };
    Some((pointee, accesses.iter().any(|access| access.direction != Direction::Read)))
}

fn purity(isa: &Isa, intrinsic: &Intrinsic) -> &'static str {
    let Instruction { effects, reads, writes, .. } = isa[intrinsic.opcode];
    let only_reads = (Effects::READS_MEMORY | Effects::ANY_MEMORY).contains(effects) && writes & !isa.flags == 0;
    if intrinsic.results.len() != 1 || !only_reads || reads & isa.flags != 0 {
        ""
    } else if effects.is_empty() && reads == 0 {
        ", const"
    } else {
        ", pure"
    }
}
