//! Spells out a jump through a table as a load and an indirect branch, so that ordinary patterns cover it.

use tenonc_ir::cfg::Loops;
use tenonc_ir::{Access, Block, Builder, Flags, Function, Op, RelocationModel, Type};
use tenonc_mir::{self as mir, JumpTable};

use super::Context;

pub(super) fn expand(context: &Context, function: &mut Function, loops: &Loops, output: &mut mir::Function) {
    let pointer = context.isa.pointer;
    let is_relative = context.model != RelocationModel::Static;
    let entry_type = if is_relative { Type::I32 } else { pointer };
    for (&block, position) in loops.order().iter().zip(0..) {
        let Some(jump) = function.last(block).filter(|&last| function[last].op == Op::JumpTable) else { continue };
        let entries = function.jump_table(jump).to_vec();
        let id = output.jump_tables.push(JumpTable { block: Block(position), entries, is_relative });
        let table = function.create(Op::TableAddress, pointer, &[], id.0.into());
        let index = function.arg(jump, 0);

        let mut builder = Builder::before(function, jump);
        let count = builder.int(pointer, entry_type.bytes().ilog2().into());
        let offset = builder.binary(Op::Shl, index, count);
        let address = builder.binary_with(Op::Add, Flags::POINTER, table, offset);
        let mut target =
            builder.load(entry_type, address, Access::aligned(entry_type.bytes().into()).with_invariant(true));
        if entry_type != pointer {
            target = builder.cast(Op::SExt, pointer, target);
        }
        if is_relative {
            target = builder.binary(Op::Add, target, table);
        }
        function.set_args(jump, &[target]);
        (function[jump].op, function[jump].imm) = (Op::IndirectBranch, 0);
    }
}
