//! Stack protectors: a secret lies between a function's locals and its return address, and is checked on the way out.
//!
//! The target gives the secret by describing an instruction for `llvm.stackguard`. Otherwise it is in a variable.

use tenonc_ir::{
    Access, Block, Builder, CallFlags, Function, FunctionFlags, IntPredicate, Module, Op, Result, Slot, SlotId, Type,
    Value, bail,
};

/// The functions that protected code calls.
pub const READ_SECRET: &str = "llvm.stackguard";
pub const SECRET: &str = "__stack_chk_guard";
pub const REPORT: &str = "__stack_chk_fail";

/// Gives the slot of the secret, which the frame must put above all others.
pub fn run(
    isa: &tenonc_isa::Isa,
    module: &Module,
    flags: FunctionFlags,
    function: &mut Function,
) -> Result<Option<SlotId>> {
    let is_wanted = flags.contains(FunctionFlags::ALWAYS_STACK_PROTECTOR)
        || (flags.contains(FunctionFlags::STACK_PROTECTOR) && may_overflow(function));
    if !is_wanted || flags.contains(FunctionFlags::NAKED) {
        return Ok(None);
    }
    if let Some((name, _)) = module.flags.iter().find(|flag| flag.0.starts_with("stack-protector-guard")) {
        bail!("a stack protector with the module flag `{name}` is not supported");
    }
    let word = module.types.layout.pointer_int();
    let access = Access::aligned(word.bytes().into()).with_volatile(true);
    let slot = function.slots.push(Slot { size: access.align(), align: access.align() });
    let address = function.create(Op::Slot, Type::PTR, &[], slot.0.into());
    let blocks = function.blocks();
    let has_instruction = isa.intrinsics.iter().any(|intrinsic| intrinsic.name == READ_SECRET);
    let read_secret = |builder: &mut Builder<'_>| match module.find_symbol(SECRET).filter(|_| !has_instruction) {
        Some(symbol) => {
            let variable = builder.symbol(Type::PTR, symbol, 0);
            Ok(builder.load(word, variable, access))
        }
        None => call(module, builder, READ_SECRET, word, CallFlags::empty()),
    };

    let Some(first) = function.first(Block::ENTRY) else { return Ok(None) };
    let mut builder = Builder::before(function, first);
    let secret = read_secret(&mut builder)?;
    builder.store(address, secret, access);

    let mut report = None;
    for block in blocks {
        let Some(leaving) = leaving_instruction(function, block) else { continue };
        let (origin, exit) = (function[leaving].origin, function.add_block());
        let mut rest = Some(leaving);
        while let Some(value) = rest {
            rest = function.next(value);
            function.remove(value);
            function.append(exit, value);
        }
        let report = *report.get_or_insert_with(|| function.add_block());
        let mut builder = Builder::at_end(function, block);
        builder.origin = origin;
        let secret = read_secret(&mut builder)?;
        let kept = builder.load(word, address, access);
        let is_intact = builder.icmp(IntPredicate::Eq, secret, kept);
        builder.branch(is_intact, (exit, &[]), (report, &[]));
    }
    if let Some(report) = report {
        let mut builder = Builder::at_end(function, report);
        builder.origin = first;
        call(module, &mut builder, REPORT, Type::VOID, CallFlags::NO_RETURN | CallFlags::COLD)?;
        builder.inst(Op::Unreachable, Type::VOID, &[], 0);
    }
    Ok(Some(slot))
}

/// Whether any local is reached other than by loading or storing it directly.
fn may_overflow(function: &Function) -> bool {
    let any_slot = |values: &[Value]| values.iter().any(|&value| function[value].op == Op::Slot);
    function.blocks().any(|block| {
        function.edges(block).iter().any(|edge| any_slot(function.edge_args(edge)))
            || function.insts(block).any(|value| match function[value].op {
                Op::DynamicAlloca => true,
                Op::Load | Op::LifetimeStart | Op::LifetimeEnd => false,
                Op::Store => any_slot(&function.args(value)[1..]),
                _ => any_slot(function.args(value)),
            })
    })
}

/// The block's return, or the tail call before it.
fn leaving_instruction(function: &Function, block: Block) -> Option<Value> {
    let last = function.last(block).filter(|&last| function[last].op == Op::Return)?;
    let is_tail_call = |&value: &Value| {
        function[value].op == Op::Call
            && function.call_site(value).flags.intersects(CallFlags::TAIL | CallFlags::MUST_TAIL)
    };
    Some(function.prev(last).filter(is_tail_call).unwrap_or(last))
}

fn call(module: &Module, builder: &mut Builder<'_>, name: &str, result: Type, flags: CallFlags) -> Result<Value> {
    let Some(symbol) = module.find_symbol(name) else { bail!("a stack protector needs `{name}`") };
    Ok(builder.call(symbol, result, &[], flags | CallFlags::NO_UNWIND))
}
