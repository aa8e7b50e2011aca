//! Branch protection: every place where an indirect jump or call may land begins with an instruction that says so.
//!
//! A note tells the linker and the loader which protections all of the object's code is fit for.

use tenonc_ir::{
    Block, CallFlags, Data, FunctionFlags, Linkage, Module, Name, Result, Symbol, SymbolKind, Table, Type, Variable,
    bail,
};
use tenonc_isa::{Effects, Isa, Opcode};
use tenonc_mir::{Anchor, Function, Operand};

/// How a target protects branches.
#[derive(Clone, Copy, Debug)]
pub struct BranchProtection {
    /// The instructions that a call, and a jump, may land on.
    pub call_mark: Opcode,
    pub jump_mark: Opcode,
    /// The type of the GNU property whose two lowest bits stand for protected branches and protected returns.
    pub property: u32,
    /// Whether its frames can sign the return address.
    pub signs: bool,
}

const BRANCH_FLAGS: [&str; 2] = ["cf-protection-branch", "branch-target-enforcement"];
const RETURN_FLAGS: [&str; 2] = ["cf-protection-return", "sign-return-address"];
const NT_GNU_PROPERTY_TYPE_0: u32 = 5;

/// Passes on what the module's flags ask for to its functions, and adds the note.
pub fn declare(module: &mut Module, protection: Option<BranchProtection>) -> Result<()> {
    let is_set = |name: &&str| module.flag(name).is_some_and(|value| value != 0);
    let [branches, returns] = [BRANCH_FLAGS, RETURN_FLAGS].map(|names| names.into_iter().find(is_set));
    let Some(flag) = branches.or(returns) else { return Ok(()) };
    let Some(protection) = protection else { bail!("the module flag `{flag}` is not supported on this target") };
    if module.find_symbol("llvm.eh.sjlj.setjmp").or(module.find_symbol("llvm.eh.sjlj.longjmp")).is_some() {
        bail!("`__builtin_setjmp` and `__builtin_longjmp` are not supported with the module flag `{flag}`");
    }
    // The other flag only sums up the functions' own attributes.
    for symbol in module.symbols.values_mut().iter_mut().filter(|_| branches == Some(BRANCH_FLAGS[0])) {
        if let SymbolKind::Function(info) = &mut symbol.kind {
            info.flags |= FunctionFlags::MARK_BRANCH_TARGETS;
        }
    }
    let (layout, features) = (&module.types.layout, u32::from(branches.is_some()) | u32::from(returns.is_some()) << 1);
    let align = layout.pointer_int().bytes();
    let words =
        |words: [u32; 3]| words.map(|word| if layout.big_endian { word.to_be_bytes() } else { word.to_le_bytes() });
    let size = 12u32.next_multiple_of(align);
    let (header, property) = (words([4, size, NT_GNU_PROPERTY_TYPE_0]), words([protection.property, 4, features]));
    let bytes = [header.as_flattened(), b"GNU\0", property.as_flattened()].concat();
    let initializer = Some(Data { size: 16 + u64::from(size), bytes, references: Vec::new() });
    let kind = SymbolKind::Variable(Variable { ty: Type::I8, is_constant: true, initializer });
    let (name, linkage) = (Name::from(".note.gnu.property"), Linkage::Private);
    module
        .add_symbol(Symbol { section: Some(name.clone()), linkage, align: align.into(), ..Symbol::new(name, kind) })
        .ok();
    Ok(())
}

/// Runs on code that is laid out.
pub fn run(isa: &Isa, module: &Module, protection: Option<BranchProtection>, function: &mut Function) -> Result<()> {
    let flags = module.symbols[function.symbol].function().map(|info| info.flags).unwrap_or_default();
    if !flags.contains(FunctionFlags::MARK_BRANCH_TARGETS) {
        return Ok(());
    }
    let Some(protection) = protection else { bail!("branch protection is not supported on this target") };
    let mut is_target: Table<Block, bool> =
        function.blocks.values().iter().map(|block| block.label.is_some()).collect();
    function
        .jump_tables
        .values()
        .iter()
        .flat_map(|table| &table.entries)
        .for_each(|&entry| is_target[Block(entry)] = true);
    for inst in function.layout.iter().flat_map(|&block| &function.blocks[block].insts) {
        if let (Opcode::UNWINDS_TO, &[Operand::Block(pad), ..]) = (inst.opcode, function.operands(inst)) {
            is_target[pad] = true;
        }
    }
    let jump_mark = function.create(isa, protection.jump_mark, &[], &[], &[])?;
    for position in 0..function.layout.len() {
        let block = function.layout[position];
        let mut insts = std::mem::take(&mut function.blocks[block].insts);
        for index in (0..insts.len()).rev().filter(|_| function.frame.returns_twice) {
            if isa[insts[index].opcode].effects.contains(Effects::CALL)
                && may_return_twice(module, function.operands(&insts[index]))
            {
                insts.insert(index + 1, jump_mark);
            }
        }
        if is_target[block] {
            insts.insert(insts.iter().take_while(|inst| inst.opcode == Opcode::UNWIND).count(), jump_mark);
        }
        if block == Block::ENTRY {
            insts.insert(0, function.create(isa, protection.call_mark, &[], &[], &[])?);
        }
        function.blocks[block].insts = insts;
    }
    Ok(())
}

fn may_return_twice(module: &Module, call: &[Operand]) -> bool {
    let Some(&Operand::Symbol { anchor: Anchor::Symbol(callee), .. }) = call.first() else { return true };
    module.symbols[callee].function().is_none_or(|info| info.call_flags.contains(CallFlags::RETURNS_TWICE))
}
